"""`subjfair demo`: a score fails four fifths, gets a certified cut-off, and is audited again."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from subjfair.cli.app import app, plain_messages

if TYPE_CHECKING:
    from subjfair.auditing.decisions.result import Audit

_CUTOFF = 650
_LATER_ROWS = 100_000


@app.command()
def demo(
    rows: Annotated[int, typer.Option(min=100, max=10**7, help="How many past loans.")] = 5000,
    seed: Annotated[int, typer.Option(min=0, help="Which sample of the population.")] = 0,
) -> None:
    """Audit a lender's score, certify a fair cut-off on it, and audit that on new applicants."""
    with plain_messages():
        import numpy as np
        import pandas as pd

        import subjfair as sf
        from subjfair.presenting import units
        from subjfair.presenting.blocks import Table
        from subjfair.presenting.text import print_blocks as say

        rng = np.random.default_rng(seed)
        test = sf.Ratio()
        past = sf.datasets.make_lending(rows, scored=True, rng=rng)
        later = sf.datasets.make_lending(_LATER_ROWS, scored=True, rng=rng)
        given: dict[str, Any] = {"sensitive_features": "group", "promises": test, "rng": seed}

        def audited(cases: Any, cutoff: float) -> "Audit":
            return sf.audit(None, "score", cutoff=cutoff, data=cases, **given)

        def report(result: "Audit") -> None:
            findings = result.findings()
            say(findings.headline, *findings.sections[0].blocks())

        say(
            f"A lender approves credit scores of {_CUTOFF} and over. The four-fifths test asks "
            "that no group is approved less than 0.8 times as often as another. The applicants "
            "are generated."
        )
        say(f"\n1. Audit the {rows:,} past applicants", bold=True)
        report(audited(past, _CUTOFF))

        say("\n2. Certify one cut-off for everyone, from the same applicants", bold=True)
        rule = sf.cutoff_rule("score", "repaid", data=past, **given)
        cutoff = float(rule.cutoffs.iloc[0])
        assert rule.certificate is not None
        whom = f"scores of {cutoff:g} and over" if np.isfinite(cutoff) else "everyone"
        say(f"Approve {whom}. {rule.certificate.promise}")

        say(f"\n3. Audit that rule on the next {_LATER_ROWS:,} applicants", bold=True)
        lowest = max(cutoff, later["score"].min())
        report(audited(later, lowest))
        columns = {}
        for name, at in (("Before", _CUTOFF), ("Certified", lowest)):
            approved = later["score"] >= at
            rates = approved.groupby(later["group"]).mean().add_prefix("Approved, ")
            columns[name] = {**rates, "Accuracy": (approved == later["repaid"]).mean()}
        say(Table.of("What it costs", pd.DataFrame(columns), units.SHARE))
        say(
            "One cut-off closes the gap only by approving more people. The promise may fail for "
            "one sample of past applicants in twenty; --seed draws another."
        )
        say("\nFor your own table, see: subjfair audit --help, and subjfair fit --help")
