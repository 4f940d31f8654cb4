"""The plot of a comparison."""

from matplotlib.axes import Axes

from subjfair.auditing.compare.result import ModelComparison, changes_figure
from subjfair.base.checks import check_kind


def plot_comparison(result: ModelComparison, *, ax: Axes | None = None) -> Axes:
    """Draw each model's changes from the baseline, with their paired bounds.

    A utility is left out, since it has units of its own.

    Parameters
    ----------
    result : ModelComparison
        From `compare`.
    ax : Axes, optional
        Where to draw.

    Examples
    --------
    >>> import subjfair as sf
    >>> models = {"old": [0, 0, 1, 1], "new": [1, 0, 1, 0]}
    >>> result = sf.compare(None, models, sensitive_features=[*"ffmm"])
    >>> sf.plots.plot_comparison(result).get_xlabel()
    'Change from old, with 95% bounds'
    """
    check_kind("result", result, ModelComparison, "a result of compare")
    return changes_figure(result, ax)
