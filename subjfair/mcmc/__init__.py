"""PyMC models, sampling and diagnostics: the only importer of pymc and arviz."""
