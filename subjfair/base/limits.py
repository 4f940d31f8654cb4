"""The sizes past which input is refused. Real tables stay well below them."""

MAX_CELLS = 1_000_000
MAX_GROUPS = 1_000
MAX_OUTCOMES = 100  # and actions
MAX_COUPLINGS = 5_000  # unknowns in one Newton step of a balanced rule
MAX_SMOOTHNESS_CELLS = 20_000  # every pair is compared
MAX_ENTRIES = 50_000_000  # numbers in one array that is held whole: 400 MB

# Numbers in one batch of draws, so that memory does not grow with the number of draws.
CHUNK_ENTRIES = 2_000_000
