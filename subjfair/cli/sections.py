"""Help for a command with many options, in titled sections."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand


class Sectioned(TyperCommand):
    """Lists options under their ``rich_help_panel``, as plain text like the other commands'."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write each section, in the order of the command's arguments."""
        sections = defaultdict(list)
        for each in self.get_params(ctx):
            other = "Arguments" if each.param_type_name == "argument" else "Other options"
            title = getattr(each, "rich_help_panel", None) or other
            sections[title].append(each.get_help_record(ctx))
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)
