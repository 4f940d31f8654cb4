"""A prior for one market, from a belief whose regression was fitted to several.

Only the regression's predictions are read, so it does not matter how the model was written.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri, stdtrit

from subjfair.base.checks import check_columns, listing, refusal
from subjfair.base.errors import Argument, InputError, warn
from subjfair.base.types import FloatArray, Label
from subjfair.online.regression.gaussian import Gaussian, matched, with_intercept

_FEWEST_MARKETS = 3
_VALUES = 9  # of each feature, at which the log odds are read
_FITTED_ROWS = 40  # at which they are read too
_TOLERANCE = 1e-4  # in probability, between the regression and its linear form


def prior_from_belief(belief: Any, market: Any) -> tuple[Gaussian, list[str]]:
    """Return the belief about a market's intercept and slopes, and the names of the features."""
    regression = _regression_of(belief)
    rows = belief.rows[[*regression.levels]].infer_objects()
    levels = _levels(market, rows)
    features = _features(rows.drop(columns=[*levels]))
    for caveat in belief.caveats:
        warn(caveat)

    probes = _probes(features)
    new = [column for column, level in levels.items() if level is None]
    if new:
        markets = [levels | {new[0]: level} for level in rows[new[0]].dropna().unique()]
        draws = np.stack([_coefficients(regression, probes, each) for each in markets])
        prior = _new_market(draws)
    else:
        prior = matched(_coefficients(regression, probes, levels))
    return prior, [str(name) for name in features]


def _new_market(draws: FloatArray) -> Gaussian:
    """Predict one more of ``draws[market, draw, term]``, as if the markets were a normal sample.

    Within a draw that is Student's t about their mean. The normal has the same 95% interval.
    """
    n_markets, n_draws, n_terms = draws.shape
    centre = draws.mean(axis=0)
    deviations = (draws - centre).reshape(-1, n_terms)
    between = deviations.T @ deviations / (n_draws * (n_markets - 1))
    widening = (1 + 1 / n_markets) * (stdtrit(n_markets - 1, 0.975) / ndtri(0.975)) ** 2
    return matched(centre, added=widening * between)


def _regression_of(belief: Any) -> Any:
    regression = getattr(belief, "regression", None)
    if regression is None:
        raise refusal("prior", "is a belief with no regression. Make one with from_regression.")
    if regression.outcome.edges is not None:
        fault = "is a belief about a number, and the ratchet learns a logistic regression."
        raise refusal("prior", fault)
    if set(regression.outcomes) != {0, 1}:
        raise refusal(
            "prior",
            "must have two outcomes, 1 for the good one and 0 for the bad, but has "
            f"{listing(regression.outcomes)}.",
        )
    return regression


def _levels(market: Any, rows: pd.DataFrame) -> dict[Label, Any]:
    """Return the level of each column that describes the market, which is None if it is new."""
    if market is None:
        return {}
    if not isinstance(market, str | Mapping):
        raise refusal("market", f"must be a column, or a dict of columns' levels, not {market!r}.")
    levels: dict[Label, Any] = {market: None} if isinstance(market, str) else dict(market)
    check_columns(levels, rows.columns)
    if len(new := [column for column, level in levels.items() if level is None]) > 1:
        raise refusal("market", f"can be new in one column, not in each of {listing(new)}.")
    for column, level in levels.items():
        known = rows[column].dropna().unique().tolist()
        if level is None and len(known) < _FEWEST_MARKETS:
            raise InputError(
                f"The fit has {len(known)} levels of {column!r}, and it takes {_FEWEST_MARKETS} "
                "to tell how far a new one may differ."
            )
        if level is not None and not (np.isscalar(level) and level in known):
            raise InputError(
                f"The fit has no level {level!r} of {column!r}, only {listing(known)}. For a new "
                "market, give None as its level."
            )
    return levels


def _features(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the complete rows, if every column is a number that varies."""
    if labelled := [name for name in rows if not pd.api.types.is_numeric_dtype(rows[name])]:
        raise InputError(
            f"The prior's model reads labels in {listing(labelled)}, but a person's features must "
            "be numbers. If a column says which market a case is from, name it as ",
            Argument("market"),
            ". Otherwise fit the model to columns of 0 and 1 in its place.",
        )
    if rows.columns.empty:
        raise refusal("prior", "reads no feature of the person, so nothing says who is similar.")
    rows = rows.dropna().reset_index(drop=True)
    if constant := [name for name in rows if rows[name].nunique() < 2]:
        raise refusal("prior", f"has no slope for {listing(constant)}, which never varied.")
    return rows


def _probes(features: pd.DataFrame) -> pd.DataFrame:
    """Return a central person with each feature varied in turn, and then some fitted rows.

    The index gives the position of the feature that was varied, or −1.
    """
    distances = (features.rank(pct=True) - 0.5).abs().sum(axis=1)
    centre = features.loc[[distances.idxmin()]]
    parts = []
    for position, name in enumerate(features):
        values = _spaced(features[name].drop_duplicates().sort_values(), _VALUES)
        part = centre.iloc[[0] * len(values)].set_axis([position] * len(values))
        part[name] = values.array
        parts.append(part)
    fitted = _spaced(features, _FITTED_ROWS)
    return pd.concat([*parts, fitted.set_axis([-1] * len(fitted))])


def _spaced(rows: Any, most: int) -> Any:
    return rows.iloc[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)]


def _coefficients(regression: Any, probes: pd.DataFrame, levels: dict[Label, Any]) -> FloatArray:
    """Return one market's ``coefficients[draw, term]``, if they give the regression exactly."""
    rows = probes.reset_index(drop=True)
    for column, level in levels.items():
        rows[column] = level
    probabilities = np.concatenate([*regression.batches(rows)], axis=1)
    if regression.outcomes[1] != 1:
        probabilities = 1 - probabilities
    values = probes.to_numpy(float)
    coefficients = _linear_form(values, probabilities)
    if coefficients is not None:
        return coefficients

    curved = []
    for position, name in enumerate(probes):
        own = probes.index == position
        if _linear_form(values[own][:, [position]], probabilities[:, own]) is None:
            curved.append(name)
    if not curved:
        raise InputError(
            "The prior's log odds are not a sum of one slope for each feature: the model has an "
            "interaction, or a link other than the logit. Give a product a column of its own."
        )
    raise InputError(
        f"The prior's log odds are not linear in {listing(curved)}. Fit the model with the logit "
        "link, and give each transform a column of its own. If a column numbers the markets, name "
        "it as ",
        Argument("market"),
        ".",
    )


def _linear_form(values: FloatArray, probabilities: FloatArray) -> FloatArray | None:
    """Return the coefficients behind ``probabilities[draw, row]``, or None if there are none."""
    centre = values.mean(axis=0)
    scale = values.std(axis=0)
    design = with_intercept((values - centre) / scale)
    # Rounding spoils the log odds of a probability near 0 or 1, so such rows count for little.
    weights = (probabilities * (1 - probabilities)).min(axis=0)[:, None]
    log_odds = logit(probabilities.clip(1e-300, 1 - 1e-16)).T
    standard, _, rank, _ = np.linalg.lstsq(weights * design, weights * log_odds)
    if rank < design.shape[1]:
        raise refusal("prior", "gives probabilities of 0 or 1, from which no slope can be read.")
    if np.abs(expit(design @ standard).T - probabilities).max() > _TOLERANCE:
        return None
    slopes = standard[1:].T / scale
    return np.column_stack([standard[0] - slopes @ centre, slopes])
