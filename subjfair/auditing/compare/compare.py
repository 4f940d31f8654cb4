"""The comparison of several models on the same people."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any

import pandas as pd

from subjfair.auditing.classes import ClassAudit, one_result
from subjfair.auditing.compare.joint import count_jointly
from subjfair.auditing.compare.result import ModelComparison
from subjfair.auditing.compare.signs import (
    comparison_assumptions,
    withhold_costs,
    withhold_verdicts,
)
from subjfair.auditing.compare.tables import (
    changes_table,
    costs_table,
    read_utility,
    switches_table,
)
from subjfair.auditing.decisions.result import Audit, audit_counts
from subjfair.auditing.decisions.tables import Question
from subjfair.base.checks import check_bound_credibility, listing, refusal, whole_seed
from subjfair.base.errors import Argument, InputError, warn
from subjfair.base.limits import MAX_COMPARED_GROUPS
from subjfair.base.types import Label, Seed
from subjfair.evidence.counting import count_decisions
from subjfair.promises.labels import Labels
from subjfair.promises.promise import Gap, Parity, Promise, Ratio, by_scope, read_promises
from subjfair.tables.assumptions import Assumptions
from subjfair.tables.cases import Cases, Coded
from subjfair.tables.column import as_label
from subjfair.tables.combinations import refuse_options
from subjfair.tables.groups import GroupOptions
from subjfair.tables.reading import given_among, read_cases, read_decisions
from subjfair.tables.scope import Scope

_IF_MISSING = (
    "Compare the decisions alone, on every row, with ",
    Argument("y_true", "{}=None", "no {}"),
    ".",
)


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
    reference: Any = None,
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
        model its own, which may be a dict by group. A model that it lacks gives decisions.
    cut_at, leave_out, pool : optional
        As in `audit`.
    reference : label or mapping from column to label, optional
        One group is for each model's own audit. With ``{"race": "White", "sex": "Male"}``, every
        figure is of each class against its reference, as in `audit`.
    promises : Gap, Ratio or a list of them, optional
        The figures to compare, in any classes. Their limits are for each model's own audit, as is
        any Share. By default demographic parity, the impact ratio and equalized odds, where they
        apply.
    utility : array or DataFrame of shape (outcomes, decisions), optional
        What each decision is worth under each outcome. It takes the place of accuracy, which is
        left out, with a warning, if the decision 0 selects while the outcome 1 is positive. If
        the labels are words in no given order, it must be a frame that names them.
    credibility : float
        How sure the verdicts are. The models and the promises share alpha.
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
    refuse_options("compare", refused)
    credibility = check_bound_credibility(credibility)
    seed = whole_seed(rng)
    models = _read_models(decisions, data)
    cutoffs = _read_cutoffs(cutoff, models)
    chosen = None if promises is None else read_promises(promises, reference)
    compared = [promise for promise in chosen or () if isinstance(promise, Parity)]
    if chosen and not compared:
        raise refusal("promises", "must hold a Gap or a Ratio, for compare to say what is fairer.")
    if sensitive_features is None:
        raise refusal("sensitive_features", "must give each person's group.")

    arguments = {_argument(model): own for model, own in models.items()}
    cases = read_cases(
        arguments | given_among({"y_true": y_true, "sensitive_features": sensitive_features}),
        data=data,
        sample_weight=sample_weight,
        counts=counts,
        clusters=clusters,
        assume=assume,
        if_missing=_IF_MISSING,
        audited=True,
        cut_at=cut_at,
        cutoffs={_argument(model): each for model, each in cutoffs.items()},
    )
    options = GroupOptions(pool, leave_out, reference)
    asked = by_scope(chosen, reference)
    classes = {scope: cases.comparing(options, MAX_COMPARED_GROUPS, scope) for scope in asked}

    parts = {}
    joint = {}
    for scope, own in classes.items():
        question = Question(
            asked[scope] or None, credibility, seed, scope=scope, is_part=len(asked) > 1
        )
        parts[scope], decided = _audit_models(own, question, cutoffs, positive, selected)
        joint[scope], labels = count_jointly(own, decided, positive, selected)
    audits = {
        model: one_result({scope: own[model] for scope, own in parts.items()}) for model in models
    }

    names = list(models)
    compared = compared or _usual_promises(labels, asked)
    is_binary = len(labels.outcomes) == len(labels.actions) == 2
    if utility is None and is_binary and labels.right is None:
        fault = "The decision 1 may predict the outcome 1 or its opposite, so there is no accuracy."
        warn(f"{fault} Make the favourable outcome ", Argument("positive"), ".")
    if utility is not None:
        utility = read_utility(utility, labels, cases, decided.values())
    assumed = {
        scope: comparison_assumptions(cases, parts[scope].values(), promised)
        for scope, promised in by_scope(compared).items()
    }
    assumptions = Assumptions().plus(chain.from_iterable(assumed.values()))
    everyone = next(iter(joint.values()))  # Every class holds all of the people.
    changes = changes_table(joint, labels, names, compared, credibility)
    costs = costs_table(everyone, labels, names, utility, credibility)
    uncovered = [said for own in classes.values() for said in own.groups.scope()]
    return ModelComparison(
        changes=withhold_verdicts(changes, compared, assumed),
        costs=withhold_costs(costs, assumptions),
        switches=switches_table(joint, labels, names),
        audits=audits,
        promises=compared,
        cases=joint,
        labels=labels,
        credibility=credibility,
        caveats=(*assumptions.caveats, *_caveats(audits, uncovered)),
        columns=_columns(cases, names),
        groups=everyone.groups,
        assumptions=assumptions,
    )


def _audit_models(
    cases: Cases, question: Question, cutoffs: Mapping[Label, Any], positive: Any, selected: Any
) -> tuple[dict[Label, Audit], dict[Label, Coded]]:
    """Audit each model in one class, and return its decisions too."""
    audits = {}
    decided = {}
    for model, cutoff in cutoffs.items():
        with _naming(model):
            own = _decided_by(model, cases)
            asked = question.cut(cases, _argument(model), cutoff)
            audits[model] = audit_counts(count_decisions(own, positive, selected), asked)
        decided[model] = own.coded["decisions"]
    return audits, decided


def _argument(model: Label) -> str:
    return f"decisions of {model!r}"


def _decided_by(model: Label, cases: Cases) -> Cases:
    """Return the cases with one model's decisions."""
    own = read_decisions(cases, _argument(model), randomized=True)
    if own.get("probability") is not None:
        fault = "It gives numbers, and compare needs decisions. If they are scores, give "
        raise InputError(fault, Argument("cutoff"), ".")
    return replace(own, columns=_columns(cases, [model]))


def _columns(cases: Cases, models: Sequence[Label]) -> dict[str, list[str]]:
    """Return the columns that were read, with those of some models as the decisions."""
    deciding = [name for model in models for name in cases.columns.get(_argument(model), ())]
    others = {
        argument: names
        for argument, names in cases.columns.items()
        if not argument.startswith("decisions of ")
    }
    return {"decisions": deciding, **others} if deciding else others


@contextmanager
def _naming(model: Label) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise error.after(f"Auditing the model {model!r}: ") from None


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


def _usual_promises(labels: Labels, scopes: Iterable[Scope]) -> list[Parity]:
    ratio: list[Parity] = [Ratio()] if labels.selected is not None else []
    usual = [Gap("demographic_parity"), *ratio, *[Gap("equalized_odds")] * bool(labels.outcomes)]
    return [promise.within(scope) for scope in scopes for promise in usual]


def _caveats(audits: Mapping[Label, Audit | ClassAudit], said: Sequence[str]) -> tuple[str, ...]:
    """Gather the audits' other caveats, and name the models of any that not all of them have."""
    said = [*said, *(caveat for own in audits.values() for caveat in own.assumptions.caveats)]
    found = dict.fromkeys(c for own in audits.values() for c in own.caveats if c not in said)
    whose = {c: [name for name, own in audits.items() if c in own.caveats] for c in found}
    return tuple(
        caveat if len(names) == len(audits) else f"Of {listing(names)}: {caveat}"
        for caveat, names in whose.items()
    )
