"""The options with which `monitor` and `compare` state their promises."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import typer

from subjfair.cli.bundles import Bundle
from subjfair.promises.criteria import CRITERIA

_about = partial(typer.Option, rich_help_panel="The promises")


@dataclass(frozen=True)
class ParityOptions(Bundle):
    """Which gaps and ratios, and their limits."""

    criterion: Annotated[
        list[str] | None,
        _about(
            metavar="NAME",
            help=f"Repeatable. A gap: {', '.join(CRITERIA)}. Or a ratio: impact_ratio, or one of "
            "those with _ratio.",
        ),
    ] = None
    tolerance: Annotated[
        float | None, _about(help="The largest acceptable gap.  [default: 0.05]")
    ] = None
    min_ratio: Annotated[
        float | None, _about(help="The least acceptable ratio.  [default: 0.8]")
    ] = None

    def promises(self, saved: Sequence[Any] = ()) -> list[Any] | None:
        """Return the stated promises, if any. Those `saved` supply whatever is not stated."""
        from subjfair.base.checks import check_choice, check_share, refusal
        from subjfair.promises.promise import Gap, Ratio

        known = {p.name: p for p in (*map(Gap, CRITERIA), *map(Ratio, CRITERIA), *saved)}
        limits = {Gap: ("tolerance", self.tolerance), Ratio: ("min_ratio", self.min_ratio)}
        stated = {kind: check_share(n, x) for kind, (n, x) in limits.items() if x is not None}
        implied = [kind("demographic_parity").name for kind in stated]
        names = self.criterion or [promise.name for promise in saved] or implied
        if Ratio in stated and not any(name.endswith("_ratio") for name in names):
            names = [*names, Ratio().name]
        promises = [known[check_choice("criterion", name, known)] for name in names]
        if Gap in stated and Gap not in map(type, promises):
            raise refusal("tolerance", f"has no effect on {', '.join(names)}.")
        return [p.restated(stated.get(type(p), p.stated)) for p in promises] or None
