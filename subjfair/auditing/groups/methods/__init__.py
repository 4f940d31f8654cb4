"""The ways in which counts bound rates: as they are, within strata, or with something missing."""
