"""Fair decisions under uncertainty: data → belief → rule → decision."""

import lazy_loader

__version__ = "0.3.0"

# The public names are listed in __init__.pyi. Each loads on first use, to keep the import quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
