"""``python -m subjfair``, which is the ``subjfair`` command."""

from subjfair.cli import main

if __name__ == "__main__":
    main()
