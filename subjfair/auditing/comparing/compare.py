"""The comparison of several models on the same people."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from subjfair.auditing.comparing.joint import count_jointly, counted_data
from subjfair.auditing.comparing.result import ModelComparison
from subjfair.auditing.comparing.signs import find_assumptions, withhold_costs, withhold_verdicts
from subjfair.auditing.comparing.tables import (
    changes_table,
    costs_table,
    right_decisions,
    switches_table,
)
from subjfair.auditing.contrasts import refuse_keywords
from subjfair.auditing.groups.audit import audit
from subjfair.auditing.groups.result import Audit
from subjfair.base.checks import check_bound_credibility, listing, refusal, whole_seed
from subjfair.base.errors import Argument, InputError, warn
from subjfair.base.types import Label, Seed
from subjfair.promises.labels import Labels
from subjfair.promises.promise import Gap, Parity, Promise, Ratio, read_promises
from subjfair.tables.column import as_label


def compare(
    y_true: Any,
    decisions: Any,
    *,
    sensitive_features: Any = None,
    data: Any = None,
    positive: Any = None,
    selected: Any = None,
    sample_weight: Any = None,
    counts: Any = None,
    clusters: Any = None,
    assume: Any = None,
    cutoff: Any = None,
    cut_at: Any = None,
    leave_out: Any = None,
    pool: Any = None,
    promises: Promise | Sequence[Promise] | None = None,
    utility: Any = None,
    credibility: float = 0.95,
    rng: Seed = None,
    **refused: Any,
) -> ModelComparison:
    """Say whether each model is fairer than the first, and at what cost.

    The models decide on the same people, so the intervals are paired: only those who get another
    decision make a change uncertain.

    Parameters
    ----------
    y_true : array or Series of shape (rows,), or None
        What happened to each person. With None, only the rates of the decisions are compared.
    decisions : dict or DataFrame
        Each model's decisions, by its name. The first is the baseline. With `data` they are
        column names, and a list of those will do.
    sensitive_features, data, positive, selected, sample_weight, counts, clusters, assume : optional
        As in `audit`. `sensitive_features` is required.
    cutoff : float or dict, optional
        With it the models give scores, and those that reach it are selected. A dict gives each
        model its own, and a model that it lacks gives decisions.
    cut_at, leave_out, pool : optional
        As in `audit`.
    promises : Gap, Ratio or a list of them, optional
        The figures to compare. Their limits are for each model's own audit, as is any Share. By
        default demographic parity, the impact ratio and equalized odds, where they apply.
    utility : array or DataFrame of shape (outcomes, decisions), optional
        What each decision is worth under each outcome. It takes the place of accuracy, which is
        left out, with a warning, if the decision 0 selects while the outcome 1 is positive.
    credibility : float
        How sure the verdicts are. The models and the promises share the risk.
    rng : int or Generator, optional
        For each model's own audit. The comparison draws nothing.

    Returns
    -------
    ModelComparison
        With the tables ``changes``, ``costs`` and ``switches``, and each model's audit.

    Examples
    --------
    >>> import subjfair as sf
    >>> sex = ["f"] * 100 + ["m"] * 100
    >>> current = [1] * 30 + [0] * 70 + [1] * 60 + [0] * 40
    >>> new = [1] * 50 + [0] * 50 + [1] * 55 + [0] * 45
    >>> result = sf.compare(None, {"current": current, "new": new}, sensitive_features=sex)
    >>> result.changes.loc["new"][["baseline", "observed", "verdict"]].round(2)
                        baseline  observed verdict
    criterion
    demographic_parity       0.3      0.05  fairer
    impact_ratio             0.5      0.91  fairer
    """
    refuse_keywords("compare", refused)
    credibility, seed = check_bound_credibility(credibility), whole_seed(rng)
    models = _read_models(decisions, data)
    cutoffs = _read_cutoffs(cutoff, models)
    chosen = None if promises is None else read_promises(promises)
    compared = [promise for promise in chosen or () if isinstance(promise, Parity)]
    if chosen and not compared:
        raise refusal("promises", "must hold a Gap or a Ratio, for compare to say what is fairer.")
    given: dict[str, Any] = {"sensitive_features": sensitive_features, "data": data}
    given |= {"positive": positive, "selected": selected, "sample_weight": sample_weight}
    given |= {"cut_at": cut_at, "leave_out": leave_out, "pool": pool, "clusters": clusters}
    given |= {"promises": chosen, "credibility": credibility, "counts": counts, "assume": assume}
    given["data"] = counted_data(y_true, models, cutoffs, given)
    audits: dict[Label, Audit] = {}
    for name, own in models.items():
        try:
            audits[name] = audit(y_true, own, **given, cutoff=cutoffs[name], rng=seed)
        except InputError as error:
            if error.argument == "missing_outcomes":  # The audit's advice does not apply here.
                advice = "Compare the decisions alone, on every row, with "
                alone = Argument("y_true", "{}=None", "no {}")
                raise InputError(
                    f"{str(error).split(' rows. ')[0]} rows. {advice}", alone, "."
                ) from None
            if error.argument == "cutoff" and cutoffs[name] is None:  # Nor that on lotteries.
                fault = f"The model {name!r} gives numbers, and compare needs decisions."
                advice = "If they are scores, give "
                raise InputError(f"{fault} {advice}", Argument("cutoff"), ".") from None
            raise error.after(f"Auditing the model {name!r}: ") from None
    rows, names = count_jointly(y_true, models, cutoffs, given), list(models)
    compared = compared or _usual_promises(rows.labels)
    labels = rows.labels
    if (
        utility is None
        and len(labels.outcomes) == len(labels.actions) == 2
        and not right_decisions(labels)
    ):
        fault = "The decision 1 may predict the outcome 1 or its opposite, so there is no accuracy."
        warn(f"{fault} Make the favourable outcome ", Argument("positive"), ".")
    assumptions = find_assumptions(rows, audits.values())
    changes = changes_table(rows, names, compared, credibility)
    costs = costs_table(rows, names, utility, credibility)
    return ModelComparison(
        withhold_verdicts(changes, compared, assumptions),
        withhold_costs(costs, assumptions),
        switches_table(rows, names),
        audits,
        compared,
        rows,
        credibility=credibility,
        caveats=(*assumptions.caveats, *_caveats(audits, rows.groups.scope())),
        columns=rows.columns,
        groups=rows.groups,
        assumptions=assumptions,
    )


def _read_models(decisions: Any, data: Any) -> dict[Label, Any]:
    named = isinstance(decisions, list | tuple) and all(isinstance(d, str) for d in decisions)
    if isinstance(decisions, Mapping | pd.DataFrame):
        pairs = [*decisions.items()]
    elif named and data is not None:
        pairs = [*zip(decisions, decisions, strict=True)]
    else:
        wanted = "must map each model's name to its decisions, or list columns of "
        raise InputError(Argument("decisions", "{}"), f" {wanted}", Argument("data"), ".")
    models = {as_label(name): own for name, own in pairs}
    if len(models) < max(len(pairs), 2):
        given = listing(name for name, _ in pairs) or "none"
        raise InputError(f"A comparison needs two or more models, each named once, not {given}.")
    return models


def _read_cutoffs(cutoff: Any, models: Mapping[Label, Any]) -> dict[Label, Any]:
    if not isinstance(cutoff, Mapping):
        return dict.fromkeys(models, cutoff)
    if others := [name for name in cutoff if name not in models]:
        raise refusal("cutoff", f"names {listing(others)}, but the models are {listing(models)}.")
    return {name: cutoff.get(name) for name in models}


def _usual_promises(labels: Labels) -> list[Parity]:
    ratio: list[Parity] = [Ratio()] if labels.selected is not None else []
    return [Gap("demographic_parity"), *ratio, *[Gap("equalized_odds")] * bool(labels.outcomes)]


def _caveats(audits: Mapping[Label, Audit], said: Sequence[str]) -> tuple[str, ...]:
    """Gather the audits' other caveats, and name the models of any that not all of them have."""
    said = [*said, *(caveat for own in audits.values() for caveat in own.assumptions.caveats)]
    found = dict.fromkeys(c for own in audits.values() for c in own.caveats if c not in said)
    whose = {c: [name for name, own in audits.items() if c in own.caveats] for c in found}
    return tuple(
        caveat if len(names) == len(audits) else f"Of {listing(names)}: {caveat}"
        for caveat, names in whose.items()
    )
