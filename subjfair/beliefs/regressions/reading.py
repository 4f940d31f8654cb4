"""Reading a user's regression in any of its three forms, and checking it against its data."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import check_columns, check_numbers, listing, refusal
from subjfair.base.errors import Argument, InputError
from subjfair.base.types import IntArray, Label, Seed
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.beliefs.regressions.columns import pairing, varied
from subjfair.beliefs.regressions.forms import (
    BAMBI,
    FUNCTION,
    PYMC,
    SAME_ROWS,
    Form,
    bambi_form,
    function_form,
    pymc_form,
    source_of,
)
from subjfair.beliefs.regressions.outcomes import Outcome
from subjfair.beliefs.regressions.past import PastCases, even_edges
from subjfair.beliefs.regressions.predictors import Checked
from subjfair.beliefs.regressions.regression import Regression
from subjfair.beliefs.regressions.users import UsersBelief
from subjfair.mcmc.chains import observed_in
from subjfair.measures.likelihood import Likelihood
from subjfair.tables.axis import Axis
from subjfair.tables.cases import Cases
from subjfair.tables.column import Column, as_numbers
from subjfair.tables.rows import as_frame

_TRIED_ROWS = 2000
_PLAINLY = 3.1  # standard errors
_ROUNDING = 1e-9


def from_regression(
    model: Any,
    fit: Any = None,
    *,
    data: Any = None,
    outcome: Label,
    sensitive_features: Any,
    outcome_bands: Any = None,
    features: Any = None,
    clusters: Any = None,
    assume: Any = None,
    group_aware: bool = False,
    sample_new_groups: bool = False,
    rng: Seed = None,
    progress: bool = True,
    **sampling: Any,
) -> RegressionBelief:
    """Return the belief that your own regression holds. Its rules decide on rows never seen.

    It warns if the chains fail their checks, or if the model fits some group badly.

    Parameters
    ----------
    model : bambi.Model, pm.Model or function
        A Bambi model of any family. Or a PyMC model with one observed variable, whose features are
        ``pm.Data``. Its own likelihood is used, so the outcome may be a label, a count or an
        amount. Or a function from a frame to ``probabilities[draw, row, outcome]``, with the
        outcomes sorted, or to ``[draw, row]`` for the second of two. It must give the same draws
        every time.
    fit : InferenceData or DataTree, optional
        The model's draws. Without them a PyMC model is sampled.
    data : DataFrame
        The cases that the model was fitted to, in the same order; by default a Bambi model's own.
    outcome, sensitive_features : str
        The columns of the outcome and of the group. Several of the latter, in a list, are crossed.
    outcome_bands : list of float, or int, optional
        Where to cut a numeric outcome, for criteria that compare people with the same outcome. One
        on an edge is in the band below. A whole number asks for so many bands of equal size. A
        utility function always gets the outcome itself.
    features : list or function, optional
        The columns that the model may read; by default they are found. Where a ``pm.Data`` is not
        a column's values or its codes, give a function from a frame to ``{name: values}``.
    clusters : str, optional
        The column that says whose row each one is, if people have several. Leave-one-out then
        leaves out a person at a time. Without it, copies and a column of ids are looked for.
    assume : str or list of str, optional
        The codes of assumptions to keep in spite of a sign against them.
    group_aware : bool
        Whether rules may read the group. A model that reads it is refused without this.
    sample_new_groups : bool
        As in Bambi: whether a new level of a group-specific effect is drawn from the known ones,
        or refused.
    rng, progress, **sampling
        As in `from_pymc`, if the model is sampled.

    Examples
    --------
    >>> import numpy as np, subjfair as sf
    >>> cases = sf.datasets.make_lending(500, rng=0)
    >>> rates = cases.groupby("income", observed=True)["repaid"].agg(["sum", "size"])
    >>> hits, misses = rates["sum"], rates["size"] - rates["sum"]
    >>> draws = np.random.default_rng(0).beta(hits + 1, misses + 1, (1000, 3))
    >>> def chances(rows):
    ...     return draws[:, rates.index.get_indexer(rows["income"])]
    >>> columns = {"outcome": "repaid", "sensitive_features": "group"}
    >>> belief = sf.from_regression(chances, data=cases, **columns)
    >>> sf.thompson_rule(belief).decide(["low", "high"], ids=[1, 2]).tolist()
    [0, 1]
    """
    source = source_of(model)
    if data is None and source != BAMBI:
        raise refusal("data", "is needed: the frame of cases that the model was fitted to.")
    frame = as_frame("data", model.data if data is None else data)
    index = frame.index  # by which held-out cases may be known for these
    frame = frame.reset_index(drop=True)
    sensitive = sensitive_features if isinstance(sensitive_features, list) else [sensitive_features]
    listed = [] if features is None or callable(features) else np.ravel(features).tolist()
    if not all(map(np.isscalar, names := [outcome, *sensitive, *listed])):
        raise InputError("outcome and sensitive_features must name columns of data.")
    check_columns(names, frame.columns)
    offered = frame[listed] if listed else frame.drop(columns=outcome)

    if sampling and (fit is not None or source != PYMC):
        raise InputError(f"{listing(sampling)} cannot apply to draws that are already sampled.")
    if source == BAMBI:
        form, frame = bambi_form(model, fit, frame, sample_new_groups)
        index = index[frame.index]
    elif source == PYMC:
        sampling |= {"rng": rng, "progress": progress}
        form = pymc_form(model, fit, offered, outcome, features, sampling)
    elif source == FUNCTION and fit is None and not callable(features):
        form = function_form(model, offered, listed)
    else:
        wanted = "a Bambi model, a pm.Model, or a function with no fit or function of features"
        raise refusal("model", f"must be {wanted}, not a {type(model).__name__}.")

    past = PastCases(
        frame=frame.set_axis(index),
        outcome=outcome,
        sensitive=sensitive,
        group_aware=bool(group_aware),
        edges=_edges(outcome_bands, frame[outcome], form),
        options={"clusters": clusters, "assume": assume},
    )
    columns = past.readable(form.columns, "The model")
    _check_fitted_outcomes(form, fit)
    cases = past.read(columns)
    labels, order = _labels_and_order(form, past, cases)
    predicted = Outcome(labels, edges=past.edges, censored_by=form.censored_by)
    predicted.check_bands(cases.get("y"), predicted.sides(frame))

    fitted = form.fitted()
    predict = Checked(fitted.model, order)
    tried = varied(frame[columns])
    n_draws = predict.tried_on(tried)
    if source == FUNCTION and len(labels) == 2 and isinstance(labels[0], str):
        _refuse_swapped(predict, frame, columns, outcome, labels)
    if fitted.log_density is not None:
        spread = float(cases["y"].std()) or 1.0
        own = Likelihood(fitted.log_density, form.is_discrete, float(cases["y"].mean()), spread)
        predicted = replace(predicted, likelihood=own.with_atoms(predict(tried)))
    regression = Regression(predict, {}, n_draws, predicted, form.source)
    return UsersBelief(regression, past, cases, fitted.chains, form.pymc).announced()


def _edges(bands: Any, outcomes: pd.Series, form: Form) -> tuple[float, ...] | None:
    """Return where the outcome is cut: nowhere by default, and None if it stays as labels."""
    if bands is None:
        return None if form.is_labelled else ()
    if np.ndim(bands) == 0 and (not isinstance(bands, Integral) or int(bands) < 2):
        fault = f"must be a list of edges, such as [{bands!r}], or 2 or more bands."
        raise refusal("outcome_bands", fault)
    numbers = as_numbers(outcomes.name, outcomes)
    if np.ndim(bands) == 0:
        edges = even_edges(numbers, bands)
    else:
        edges = check_numbers("outcome_bands", bands, signed=True)
    if edges.ndim != 1 or not edges.size or (np.diff(edges) <= 0).any():
        raise refusal("outcome_bands", "must be a rising list of edges, between outcomes.")
    sizes = np.bincount(np.searchsorted(edges, numbers), minlength=len(edges) + 1)
    if not sizes.all():
        empty = Column.binned(0, edges).levels[sizes.argmin()]
        raise refusal("outcome_bands", f"makes the band {empty!r}, which holds no case.")
    return tuple(edges.tolist())


def _check_fitted_outcomes(form: Form, fit: Any) -> None:
    """Refuse a fit that saw other cases than the model now holds, as after ``pm.set_data``."""
    seen = [values.ravel() for values in observed_in(fit)]
    if seen and not any(np.array_equal(values, form.observed) for values in seen):
        raise InputError(
            f"{SAME_ROWS}, but the fit observed other outcomes. Give the model and the rows as "
            "they were in sampling."
        )


def _refuse_swapped(
    predict: Checked, frame: pd.DataFrame, columns: list[Label], outcome: Label, labels: list[Label]
) -> None:
    """Refuse a function that plainly gives the probability of the other of two words."""
    rows = frame.sample(min(len(frame), _TRIED_ROWS), random_state=0).reset_index(drop=True)
    probability = predict(rows[columns]).mean(axis=0)
    is_second = (rows[outcome] == labels[1]).to_numpy(dtype=float)
    together = (probability - probability.mean()) @ is_second
    if together < -_PLAINLY * np.sqrt(len(rows)) * probability.std() * is_second.std() - _ROUNDING:
        first, second = sorted(labels)
        raise refusal(
            "model",
            f"must give the probability of {second!r}, the second of the sorted outcomes, but the "
            f"cases show that it gives that of {first!r}. Return one minus it.",
        )


def _labels_and_order(
    form: Form, past: PastCases, cases: Cases
) -> tuple[list[Label], IntArray | None]:
    """Return the model's labels with its code for each, or nothing if its outcome is a number."""
    if not form.is_labelled:
        if not np.allclose(cases["y"], form.observed, rtol=1e-6, atol=0):
            raise InputError(
                f"{SAME_ROWS}, but {past.outcome!r} is not what the model observed. If that was "
                "transformed, as by a logarithm, add it to data and name it as ",
                Argument("outcome"),
                ". The utility can then transform it back.",
            )
        return [], None
    outcomes, seen = Axis.of(past.frame[[past.outcome]])
    if len(outcomes) < 2:
        raise refusal("outcome", "needs cases of two outcomes or more.")
    if form.observed is None:
        return outcomes.labels, np.argsort(np.argsort(outcomes.labels))
    codes = pairing(seen, form.observed) if len(seen) == len(form.observed) else None
    if codes is None:
        raise InputError(f"{SAME_ROWS}, but its outcomes are not the model's.")
    order = np.array([codes[at] for at in range(len(outcomes))], int)
    if order.max() >= len(outcomes):
        raise InputError("The model has an outcome that no case had. Leave that category out.")
    return outcomes.labels, order
