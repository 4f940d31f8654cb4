"""The samples in tests/samples/0.2.0: what each is, and how that release writes them.

Unpack the release (commit f1c1a13) into a folder, and from there run

    PYTHONPATH=.:<this checkout> python <this checkout>/tests/released/second.py

after deleting the folder's own `tests`, under each scikit-learn that constraints.txt pins. A file
that exists is left as it is.
"""

import gzip
import inspect
import json
import pickle
import re
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import subjfair as sf
from docs import interface
from tests.released import calls
from tests.released.calls import FEATURES, SAMPLES

FOLDER = SAMPLES / "0.2.0"
PROFIT = pd.DataFrame({"refuse": [0, 0], "refer": [-0.5, 0.5], "approve": [-2, 1]})
LOGISTIC_ROWS = pd.DataFrame({"age": [20, 30, 30, 50.5, 25, 41] * 10, "town": ["Å", "007"] * 30})


def recorded(name):
    return json.loads((FOLDER / name).read_bytes())


def scored(n, seed):
    cases = calls.people(n, seed)
    income = cases["income"].map({"low": 0, "middle": 1, "high": 2})
    return cases.assign(merit=income + cases["years"] / 3 + cases.index % 7 / 50)


@cache
def users_belief():
    """Return the belief that a rule from a user's regression needs in order to open."""

    def chances(rows):
        slopes = np.linspace(1.4, 2.2, 9)
        return expit(np.outer(slopes, rows["merit"]) - slopes[::-1, None] - 0.9)

    names = {"outcome": "repaid", "sensitive_features": "sex"}
    return sf.from_regression(chances, data=scored(40, 0), **names)


def opened(name, folder=FOLDER):
    """Return a saved rule, and cases for it."""
    belief = users_belief() if "function" in name else None
    rule = sf.load(folder / f"rule-{name}.json", belief=belief)
    return rule, LOGISTIC_ROWS if "logistic" in name else scored(80, 0)


def of_rule(rule, cases):
    probabilities = rule.probabilities(cases)
    actions = probabilities.columns.tolist()
    ids = calls.kinds_of_id(len(cases))["text"]
    return {
        "method": rule.method,
        "settings": dict(rule.settings),
        "probabilities": probabilities[:12].to_numpy().tolist(),
        "certificate": calls.figures(rule.certificate),
        "decisions": {
            f"seed {seed}": calls.spelt(rule.decide(cases, ids=ids, rng=seed), actions)
            for seed in (None, 0)
        },
    }


def rule_makers():
    logistic = sf.load(SAMPLES / "belief-logistic-v1.json")
    past = scored(2000, 3)
    table = sf.DirichletNetwork().fit(["income", "home"], "repaid", "sex", past)
    users = users_belief()
    checked = {"held_out": past, "tolerance": 0.1}
    scores = {"sensitive_features": "group", "data": past, "group_aware": True}
    return {
        "function-thompson": lambda: sf.thompson_rule(users, PROFIT),
        "function-thompson-of-three": lambda: sf.thompson_rule(users, k=3, draws=200, rng=0),
        "function-credible": lambda: sf.credible_rule(users, fairness_weight=0.9, rng=0),
        "function-lottery": lambda: sf.certified_rule(users, **checked),
        "function-cutoffs": lambda: sf.certified_rule(users, randomized=False, **checked),
        "logistic-dominance": lambda: sf.dominance_rule(logistic),
        "logistic-credible": lambda: sf.credible_rule(logistic, fairness_weight=0.99, rng=0),
        "table-held-out": lambda: sf.certified_rule(table, held_out=scored(2000, 4)),
        "table-ratio": lambda: sf.certified_rule(
            table, promises=[sf.Ratio(), sf.Share(at_most=0.4)]
        ),
        "parametric": lambda: sf.parametric_rule(table, PROFIT, fairness_weight=0.98, rng=0),
        "cutoffs": lambda: sf.cutoff_rule("merit", "repaid", **scores),
    }


def rules():
    found = {}
    for name, make in rule_makers().items():
        make().save(FOLDER / f"rule-{name}.json")
        found[name] = of_rule(*opened(name))
    return found


def beliefs():
    found = {}
    for kind in ("dirichlet", "sampled", "hierarchical", "logistic", "pymc"):
        sf.load(SAMPLES / f"belief-{kind}-v1.json").save(path := FOLDER / f"belief-{kind}.json")
        found[kind] = calls.of_belief(sf.load(path))
    return found


def classifiers(folder):
    def fair(estimator=None, **settings):
        limit = {} if "promises" in settings else {"tolerance": 0.1}
        return sf.FairClassifier(estimator, random_state=0, **limit, **settings)

    def pipeline(last):
        text = (OneHotEncoder(sparse_output=False), ["income", "home"])
        return make_pipeline(make_column_transformer(text, remainder="passthrough"), last)

    past, earlier = calls.people(3000, 0), calls.people(1000, 5)
    frozen = pipeline(LogisticRegression()).fit(earlier[FEATURES], earlier["repaid"])
    tree = pipeline(DecisionTreeClassifier(max_depth=3))
    cut = {"randomized": False, "promises": [sf.Ratio(at_least=0.6)]}
    budget = [sf.Ratio(), sf.Share(at_most=0.4)]
    some = past["repaid"].mask(past.index % 3 == 0)
    models = {
        "lottery": (fair(), {}),
        "lottery-aware": (fair(group_aware=True), {}),
        "lottery-monotone": (fair(monotone=True), {}),
        "lottery-own-learner": (fair(tree), {}),
        "lottery-three-actions": (fair(utility=PROFIT), {}),
        "cutoffs": (fair(**cut), {}),
        "cutoffs-aware": (fair(group_aware=True, **cut), {}),
        "cutoffs-own-learner": (fair(tree, **cut), {}),
        "prefit": (fair(frozen, prefit=True, monotone=True), {}),
        "frozen-cutoffs": (fair(FrozenEstimator(frozen), **cut), {}),
        "stakes": (fair(stakes="years", promises=budget), {}),
        "clusters": (fair(), {"clusters": past.index // 2}),
        "weights": (fair(), {"sample_weight": 1 + past.index % 3}),
        "missing-outcomes": (fair(missing_outcomes="at_random"), {"y": some}),
        "no-groups": (fair(), {"sensitive_features": None}),
    }
    found = {}
    for name, (model, given) in models.items():
        usual = {"y": past["repaid"], "sensitive_features": past["group"]}
        model.fit(past[FEATURES], **usual | given)
        (folder / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(model), mtime=0))
        reads = [FEATURES, "repaid", "group" if model.group_aware else None]
        found[name] = {"reads": reads, "gives": calls.of_classifier(model, *reads)}
        if name == "cutoffs-own-learner":
            model.save(folder / "rule-skops.json")
    return found


def listed():
    """Yield each name, class and member that the API reference lists, and its value."""
    names = list(interface.public_names())
    for prefix, name, value in names:
        yield f"{prefix}.{name}", value
    public = [value for *_, value in names]
    for cls in filter(inspect.isclass, [*public, *interface.result_types(public)]):
        yield cls.__name__, cls
        for name, _, member in interface.members(cls):
            yield f"{cls.__name__}.{name}", member


def reference():
    """Return the parameters of whatever users call, and the attributes of each class."""
    found = {}
    for name, value in listed():
        if inspect.isfunction(value) or inspect.ismethod(value):
            found[name] = {"parameters": calls.parameters(value)}
        elif not inspect.isclass(value) or interface.is_error(value) or value is sf.Rule:
            found[name] = {}
        elif name.startswith("sf."):
            is_built = not inspect.isabstract(value)
            found[name] = {"parameters": calls.parameters(value)} if is_built else {}
        else:
            found[name] = {"attributes": attributes(value)}
    return found


def attributes(cls):
    """Return the attributes that a class's docstrings list."""
    texts = [inspect.cleandoc(base.__doc__ or "") for base in cls.__mro__]
    lists = [text.partition("Attributes\n---")[2].split("\n\n")[0] for text in texts]
    heads = re.findall(r"(?m)^\w[\w, ]*", "\n".join(lists))
    return sorted(set(re.findall(r"\w+", " ".join(heads))))


def docstrings():
    """Return the examples of each docstring that the API reference shows."""
    texts = {inspect.getdoc(value) or "": name for name, value in listed()}
    examples = {name: text.partition("Examples\n--------\n")[2] for text, name in texts.items()}
    return {name: text for name, text in examples.items() if text}


def write(path, make):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        lines = [f"{json.dumps(key)}: {json.dumps(calls.plain(v))}" for key, v in make().items()]
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def main():
    if FOLDER.is_relative_to(Path(sf.__file__).parents[1]):
        raise SystemExit(f"subjfair came from {sf.__file__}, which is not the unpacked release.")
    warnings.simplefilter("ignore", sf.SubjfairWarning)
    write(FOLDER / "rules.json", rules)
    write(FOLDER / "beliefs.json", beliefs)
    write(FOLDER / "commands.json", calls.commands)
    write(FOLDER / "reference.json", reference)
    write(FOLDER / "docstrings.json", docstrings)
    folder = FOLDER / f"scikit-learn-{sklearn.__version__}"
    write(folder / "classifiers.json", lambda: classifiers(folder))


if __name__ == "__main__":
    main()
