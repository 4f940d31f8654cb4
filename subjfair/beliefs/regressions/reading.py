"""Reading a user's regression in any of its three forms, and checking it against its data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.base.checks import check_columns, listing, refusal
from subjfair.base.errors import Argument, InputError
from subjfair.base.types import FloatArray, IntArray, Label, Seed
from subjfair.base.wording import counted
from subjfair.beliefs.observing import noting_past_decisions
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.beliefs.regressions.columns import matched, needed, pairing, varied
from subjfair.beliefs.regressions.regression import Regression
from subjfair.beliefs.regressions.users import UsersBelief
from subjfair.mcmc.chains import Chains, observed_in
from subjfair.tables.counts import Counts
from subjfair.tables.reading import label_columns, read_cases
from subjfair.tables.rows import as_frame

_TRIED_ALONE = 16  # rows
_SAME_ROWS = "data must be the rows that the model was fitted to, in the same order"
_UNREPEATABLE = (
    "The model's draws for a row change from call to call, or with the other rows, so no decision "
    "could be repeated. Fix its seed, and any mean, scale or codes that it uses."
)


class Form(NamedTuple):
    """A model, as far as it is the same whichever way it was written."""

    source: str
    columns: list[Label]
    observed: Any  # each case's outcome, as the model codes it
    #: Samples if need be, and returns the predictions and their chains.
    fitted: Callable[[], tuple[Callable[[pd.DataFrame], Any], Chains | None]]
    pymc: Callable[[], Any] | None = None


def from_regression(
    model: Any,
    fit: Any = None,
    *,
    data: Any = None,
    outcome: Label,
    sensitive_features: Any,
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
        A Bambi model of the Bernoulli or categorical family. Or a PyMC model with an observed
        ``pm.Bernoulli`` or ``pm.Categorical``, whose features are ``pm.Data``. Or a function from
        a frame to ``probabilities[draw, row, outcome]``, with the outcomes sorted, or to
        ``[draw, row]`` for the second of two. It must give the same draws every time.
    fit : InferenceData or DataTree, optional
        The model's draws. Without them a PyMC model is sampled.
    data : DataFrame
        The cases that the model was fitted to, in the same order; by default a Bambi model's own.
    outcome, sensitive_features : str
        The columns of the outcome and of the group. Several of the latter, in a list, are crossed.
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
    is_bambi = type(model).__module__.partition(".")[0] == "bambi"
    if data is None and not is_bambi:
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

    if sampling and (fit is not None or not hasattr(model, "observed_RVs")):
        raise InputError(f"{listing(sampling)} cannot apply to draws that are already sampled.")
    if is_bambi:
        form, frame = _bambi(model, fit, frame, sample_new_groups)
        index = index[frame.index]
    elif hasattr(model, "observed_RVs"):
        sampling |= {"rng": rng, "progress": progress}
        form = _pymc(model, fit, offered, outcome, features, sampling)
    elif callable(model) and fit is None and not callable(features):
        tried = varied(offered)
        if not np.array_equal(model(tried), model(tried), equal_nan=True):
            raise InputError(_UNREPEATABLE)
        columns = listed or needed(lambda rows: np.asarray(model(rows)), tried)
        form = Form("a function", columns, None, lambda: (model, None))
    else:
        wanted = "a Bambi model, a pm.Model, or a function with no fit or function of features"
        raise refusal("model", f"must be {wanted}, not a {type(model).__name__}.")
    columns = _columns(form, frame, outcome, sensitive, group_aware)
    _check_fitted_outcomes(form, fit)

    given = {"x": columns, "y": outcome, "z": sensitive}
    cases = read_cases(
        given, data=frame.set_axis(index), clusters=clusters, assume=assume, amounts=True
    )
    cells, cell = cases.coded["cells"]
    outcomes, seen = cases.coded["outcomes"]
    if len(outcomes) < 2:
        raise refusal("outcome", "needs cases of two outcomes or more.")
    order = _order(form, seen, outcomes.labels)
    function, chains = form.fitted()
    predict = Checked(function, form.columns, order, form.source)
    n_draws = predict.tried_on(varied(frame[columns]))
    labelled = [column.name for column in label_columns(cells, frame[columns])]
    levels = {name: () if name in labelled else None for name in columns}
    dtypes = frame[columns].dtypes.to_dict()
    regression = Regression(predict, levels, n_draws, outcomes.labels, form.source, dtypes)
    rows = frame[columns].iloc[np.unique(cell, return_index=True)[1]].reset_index(drop=True)
    observed = noting_past_decisions(Counts.of(cases, frame), frame, outcome)
    fitted = observed, rows, cell * len(outcomes) + seen, labelled
    return UsersBelief(regression, *fitted, chains, form.pymc).announced()


@dataclass(frozen=True, eq=False)
class Checked:
    """A user's predictions, checked and put in the order of the belief's outcomes."""

    function: Callable[[pd.DataFrame], Any]
    columns: list[Label]
    order: IntArray  # the model's code for each outcome
    source: str

    def __call__(self, rows: pd.DataFrame) -> FloatArray:
        """Return the draws of the rows' probabilities."""
        try:
            draws = np.asarray(self.function(rows[self.columns]), dtype=float)
        except InputError:
            raise
        except (ValueError, IndexError, KeyError, TypeError, AssertionError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"The model cannot predict these rows{self._gaps(rows)}: {cause}"
            ) from error
        n = len(self.order)
        if draws.shape[1:] not in ([(len(rows), n)] + [(len(rows),)] * (n == 2)) or not draws.size:
            raise InputError(
                f"For {counted(len(rows), 'row')} and {n} outcomes, the model must give "
                f"probabilities[draw, row{', outcome' * (n > 2)}], not the shape {draws.shape}."
            )
        if not (draws.min() >= 0 and draws.max() <= 1):
            raise InputError(f"The model gave values that are not probabilities{self._gaps(rows)}.")
        if draws.ndim == 2:
            return draws if self.order[1] else 1 - draws
        if np.abs(draws.sum(axis=2) - 1).max() > 1e-5:
            raise InputError("The model's probabilities of the outcomes must sum to 1.")
        return draws[..., self.order[1] if n == 2 else self.order]

    def tried_on(self, rows: pd.DataFrame) -> int:
        """Return the number of draws, if a row's do not depend on the call or on other rows."""
        together = self(rows)
        for at in np.unique(np.linspace(0, len(rows) - 1, _TRIED_ALONE).astype(int)):
            alone = self(rows.iloc[[at]].reset_index(drop=True))
            if len(alone) != len(together) or np.abs(alone[:, 0] - together[:, at]).max() > 1e-5:
                raise InputError(_UNREPEATABLE)
        return len(together)

    def _gaps(self, rows: pd.DataFrame) -> str:
        gaps = [name for name in self.columns if rows[name].isna().any()]
        return f" ({listing(gaps)} has missing values)" if gaps else ""


def _bambi(
    model: Any, fit: Any, data: pd.DataFrame, sample_new_groups: bool
) -> tuple[Form, pd.DataFrame]:
    """Return a Bambi model, and the rows of `data` that it did not drop for a missing feature."""
    from subjfair.mcmc.bambi_model import BambiModel

    if fit is None:
        raise refusal("fit", "is needed for a Bambi model: it is what model.fit() returns.")
    wrapped = BambiModel(model, chains := Chains.of(fit), sample_new_groups)
    check_columns(wrapped.columns, data.columns)
    if model.dropna:
        data = data.dropna(subset=wrapped.columns)
        if len(data) == len(model.data.dropna(subset=wrapped.columns)) > len(wrapped.rows):
            raise InputError(
                f"Bambi dropped {counted(len(data) - len(wrapped.rows), 'row')} with no outcome. "
                "If those people are like the rest, and not ones whom an earlier rule refused, "
                "give only the others as ",
                Argument("data"),
                ".",
            )
    own, given = (each[wrapped.columns].astype(object).to_numpy() for each in (wrapped.rows, data))
    if not pd.DataFrame(own).equals(pd.DataFrame(given)):
        raise InputError(f"{_SAME_ROWS}.")
    fitted = wrapped.predict, chains
    form = Form(
        "a Bambi model",
        [*wrapped.columns],
        wrapped.observed,
        lambda: fitted,
        lambda: model.backend.model,
    )
    return form, data


def _pymc(
    model: Any,
    fit: Any,
    data: pd.DataFrame,
    outcome: Label,
    features: Any,
    sampling: dict[str, Any],
) -> Form:
    from subjfair.mcmc.data_model import DataModel
    from subjfair.mcmc.sampling import sample

    graph = DataModel(model, outcome)
    if len(graph.observed) != len(data):
        raise InputError(f"{_SAME_ROWS}: it has {len(data):,}, not {len(graph.observed):,}.")
    if callable(features):
        read = features
        columns = needed(lambda rows: _arrays(features(rows)), varied(data))
        made = _arrays(read(data[columns]))
        for name, values in graph.features.items():
            if (
                name not in made
                or made[name].shape != values.shape
                or not np.allclose(made[name], values)
            ):
                raise refusal("features", f"must give the model's own {name!r} when given data.")
    else:
        read, columns = matched(graph.features, data)

    def fitted() -> tuple[Callable[[pd.DataFrame], Any], Chains]:
        chains = sample(model, **sampling) if fit is None else Chains.of(fit)
        predict = partial(graph.predict, chains)
        return lambda rows: predict(read(rows)), chains

    return Form("a PyMC model", columns, graph.observed, fitted, lambda: model)


def _arrays(data: Any) -> dict[str, Any]:
    return {name: np.asarray(values) for name, values in data.items()}


def _columns(
    form: Form, data: pd.DataFrame, outcome: Label, sensitive: list[Label], aware: bool
) -> list[Label]:
    """Return the columns that a rule will read, and refuse the group unless it is allowed."""
    if outcome in form.columns or not form.columns:
        raise InputError("The model must read some column of data, and not the outcome itself.")
    if aware:
        return [*dict.fromkeys([*form.columns, *sensitive])]
    for name in form.columns:
        within = data[name].groupby([data[own] for own in sensitive], dropna=False, observed=True)
        if name in sensitive or within.nunique(dropna=False).max() == 1 < data[name].nunique():
            alias = "" if name in sensitive else f", which follows from {listing(sensitive)}"
            raise InputError(
                f"The model reads {name!r}{alias}, so its rules would read the group. That is "
                "unlawful in some places. Leave it out of the model, or give ",
                Argument("group_aware", "{}=True"),
                ".",
            )
    return form.columns


def _check_fitted_outcomes(form: Form, fit: Any) -> None:
    """Refuse a fit that saw other cases than the model now holds, as after ``pm.set_data``."""
    seen = [values.ravel() for values in observed_in(fit)]
    if seen and not any(np.array_equal(values, form.observed) for values in seen):
        raise InputError(
            f"{_SAME_ROWS}, but the fit observed other outcomes. Give the model and the rows as "
            "they were in sampling."
        )


def _order(form: Form, seen: IntArray, outcomes: list[Label]) -> IntArray:
    """Return the model's code for each outcome."""
    if form.observed is None:
        return np.argsort(np.argsort(outcomes))
    codes = pairing(seen, form.observed) if len(seen) == len(form.observed) else None
    if codes is None:
        raise InputError(f"{_SAME_ROWS}, but its outcomes are not the model's.")
    order = np.array([codes[at] for at in range(len(outcomes))], int)
    if order.max() >= len(outcomes):
        raise InputError("The model has an outcome that no case had. Leave that category out.")
    return order
