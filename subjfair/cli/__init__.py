"""The command line: a thin shell over the library."""

from subjfair.cli.app import app


def main() -> None:
    """Run the `subjfair` command."""
    app(prog_name="subjfair")
