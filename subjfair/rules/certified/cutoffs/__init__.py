"""Rules with no coin flips: planning cut-offs on a score, and proving what they keep."""
