"""Everything that is reported of a rule in one world."""

from subjfair.base.types import FloatArray
from subjfair.measures.dependence import dependence
from subjfair.measures.rates import gaps
from subjfair.measures.tables import expected_utility


def decision_scores(
    decisions: FloatArray,
    utility: FloatArray,
    powers: tuple[float, float],
    positive: int | None,
    compared: list[int] | slice = slice(None),
) -> dict[str, FloatArray]:
    """Return utility, dependence and the gaps among the `compared` groups."""
    return {
        "utility": expected_utility(decisions, utility),
        "dependence": dependence(decisions, *powers),
        **gaps(decisions[..., compared], positive),
    }
