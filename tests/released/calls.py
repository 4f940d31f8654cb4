"""What a user can see of subjfair, as plain values, by public calls alone.

`record.py` makes these calls on the release, and the tests make them again on today's code.
"""

import inspect
import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from typer.main import get_command
from typer.testing import CliRunner

import subjfair as sf
from subjfair.cli import app
from tests.documents import flattened

SAMPLES = Path(__file__).parents[1] / "samples"
RELEASED = SAMPLES / "0.1.0"
FEATURES = ["income", "home", "years"]


def recorded(name):
    return json.loads((RELEASED / name).read_bytes())


def plain(value):
    """Return the value as JSON would hold it."""
    return json.loads(json.dumps(value, default=lambda number: number.item()))


def people(n, seed):
    """Generated applicants. RandomState's stream, unlike a Generator's, never changes."""
    rng = np.random.RandomState(seed)
    group = rng.choice(["north", "south", "isle", "west"], n, p=[0.45, 0.35, 0.1, 0.1])
    income, years = rng.binomial(2, np.where(group == "south", 0.35, 0.6)), rng.randint(4, size=n)
    merit = 1.8 * income + 0.6 * years - 2.7 + rng.logistic(size=n)
    return pd.DataFrame(
        {
            "income": np.array(["low", "middle", "high"])[income],
            "home": np.where(rng.rand(n) < expit(merit / 2), "Å", "007"),
            "years": years,
            "group": group,
            "sex": rng.choice(["f", "m"], n),
            "repaid": (merit > 0).astype(int),
            "grade": np.array(["poor", "fair", "good"])[np.digitize(merit, [-1, 1])],
        }
    )


def kinds_of_id(n):
    whole = 7919 * np.arange(n) - 50_000
    return {
        "text": [f"{i:03}" if i % 2 else f"Å-{i}" for i in range(n)],
        "whole": whole,
        "float": whole.astype(float),
        "long": 2**62 + np.arange(n),
    }


def spelt(decisions, actions):
    """One digit for each decision: its position among the actions."""
    return "".join(str(list(actions).index(decision)) for decision in decisions)


def figures(certificate):
    if certificate is None:
        return None
    names = (
        "criterion tolerance credibility bound probability utility unconstrained_utility "
        "constant_utility utility_given_up constrained near_constant limiting_group "
        "limiting_outcome limiting_cases groups pooled left_out basis"
    )
    gaps = certificate.gaps.to_dict("index")
    return {name: getattr(certificate, name) for name in names.split()} | {"gaps": gaps}


def of_rule(rule, cases):
    probabilities = rule.probabilities(cases)
    actions = probabilities.columns.tolist()
    return {
        "method": rule.method,
        "settings": dict(rule.settings),
        "actions": actions,
        "utility": rule.utility.to_numpy().tolist(),
        "probabilities": probabilities[:30].to_numpy().tolist(),
        "certificate": figures(getattr(rule, "certificate", None)),
        "decisions": {
            f"{kind} ids, seed {seed}": spelt(rule.decide(cases, ids, seed), actions)
            for kind, ids in kinds_of_id(len(cases)).items()
            for seed in (None, 0, 2024)
        },
    }


def rules():
    """Return each saved rule's file, and cases for it, with some that it never saw."""
    new = people(80, 1)
    gaps = new.assign(years=new["years"].mask(new.index % 9 == 0))
    amounts = {"amount": [1.5, 3.5, 9.0, np.nan] * 20, "owner": [True] * 40 + [False] * 40}
    return {
        "credible": (RELEASED / "rule-credible.json", new),
        "certified": (RELEASED / "rule-certified.json", new),
        "parametric": (RELEASED / "rule-parametric.json", gaps),
        "thompson": (SAMPLES / "rule-v1.json", new.assign(town=new["home"], **amounts)),
        "unnamed": (SAMPLES / "certified-rule-v1.json", np.arange(80) % 6),
    }


def beliefs():
    files = [*SAMPLES.glob("belief-*-v1.json"), *RELEASED.glob("belief-*.json")]
    return {path.stem: path for path in sorted(files)}


def of_belief(belief):
    mean = belief.mean()
    labels = {dim: mean[dim].to_numpy().tolist() for dim in mean.dims}
    return labels | {"mean": mean.data.ravel().tolist(), "cases": float(belief.counts.sum())}


def of_classifier(model, columns, outcome, groups):
    new = people(300, 1)
    X, given = new[columns], {"sensitive_features": new[groups]} if groups else {}
    classes, probabilities = model.classes_.tolist(), model.predict_proba(X, **given)
    batches = kinds_of_id(len(new)) | {"no": None}
    return {
        "classes": classes,
        "probabilities": [*probabilities[:8].tolist(), probabilities.mean(axis=0).tolist()],
        "score": model.score(X, new[outcome], **given),
        "certificate": figures((model[-1] if hasattr(model, "steps") else model).certificate_),
        "decisions": {
            f"{kind} ids": spelt(model.predict(X, ids=ids, **given), classes)
            for kind, ids in batches.items()
        },
    }


def parameters(call):
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(call).parameters.values()
    ]


def shape_of(value):
    """Return what code that uses a member relies on: its parameters, or its table's labels."""
    if inspect.ismethod(value):
        return {"parameters": parameters(value)}
    if isinstance(value, pd.DataFrame):
        return {"index": list(value.index.names), "columns": list(map(str, value.columns))}
    return {"dims": list(value.dims)} if hasattr(value, "dims") else {}


@cache
def makers():
    """Return a way to get an instance of each documented class."""
    past, coin = people(600, 0), sf.online.problems.coin()
    network, guard = sf.DirichletNetwork(), sf.HindsightGuard("cityblock", lipschitz=1)
    belief = network.fit("income", "repaid", "sex", past)
    rule, log = sf.bayes_rule(belief), pd.DataFrame({"age": [30, 31], "amount": [9, 1]})
    policies = ["BayesianCafe", "Cafe", "FairAcrossTime", "QuantileRatchet", "Ratchet"]
    return {
        **{name: lambda name=name: getattr(sf.online, name)(coin, 20) for name in policies},
        "UnconstrainedLearner": lambda: sf.online.UnconstrainedLearner(coin, 20),
        "Policy": lambda: sf.Ratchet(coin, 20),
        "Decision": lambda: sf.Cafe(coin, 20).decide(0),
        "Simulation": lambda: sf.simulate(sf.Cafe(coin, 20), runs=4, rng=0),
        "UtilityModel": lambda: coin,
        "HindsightGuard": lambda: guard,
        "GuardedDecision": lambda: guard.decide([1], 1),
        "HindsightAudit": lambda: sf.audit_hindsight(
            "age", "amount", data=log, distance="cityblock", lipschitz=1
        ),
        "DirichletNetwork": lambda: network,
        "HierarchicalNetwork": sf.HierarchicalNetwork,
        "LogisticNetwork": sf.LogisticNetwork,
        "Belief": lambda: belief,
        "DirichletBelief": lambda: belief,
        "SampledBelief": sf.datasets.lending_population,
        "HierarchicalBelief": lambda: sf.load(SAMPLES / "belief-hierarchical-v1.json"),
        "LogisticBelief": lambda: sf.load(SAMPLES / "belief-logistic-v1.json"),
        "ModelBelief": lambda: sf.load(SAMPLES / "belief-pymc-v1.json"),
        "Diagnostics": lambda: sf.load(SAMPLES / "belief-pymc-v1.json").diagnostics,
        "Rule": lambda: rule,
        "ParametricRule": lambda: sf.load(SAMPLES / "parametric-rule-v1.json"),
        "Certificate": lambda: sf.certified_rule(belief, tolerance=0.3).certificate,
        "Evaluation": lambda: sf.evaluate(rule, belief, draws=50, rng=0),
        "Frontier": lambda: sf.frontier(belief, rng=0),
        "ScoreCheck": lambda: sf.balance(rule, belief, draws=50, rng=0),
        "Smoothness": lambda: sf.smoothness(rule, belief),
        "Audit": lambda: sf.audit("repaid", past["years"] > 1, sensitive_features="sex", data=past),
        "FairClassifier": lambda: sf.FairClassifier(tolerance=1).fit(
            past[["years"]], past["repaid"], sensitive_features=past["sex"]
        ),
    }


def commands():
    """Return each command's arguments by position, and its options by flag."""
    found = {}
    for name, command in get_command(app).commands.items():
        found[name] = {}
        for at, each in enumerate(command.params):
            flags = [*each.opts, *each.secondary_opts] if each.param_type_name == "option" else []
            for key in flags or [f"argument {at}"]:
                found[name][key] = {
                    "default": None if each.required else each.default,
                    "required": each.required,
                    "repeats": each.multiple,
                    "is_flag": getattr(each, "is_flag", False),
                }
    return found


def run(line):
    """Run a command on `cases.csv`, which this writes to the current folder."""
    cases = people(600, 0).assign(approved=lambda table: (table["years"] > 1).astype(int))
    cases.loc[:4, "group"] = "reef"
    cases.assign(id=kinds_of_id(600)["text"]).to_csv("cases.csv", index_label="number")
    done = CliRunner().invoke(app, line, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def keys_of(line):
    """Return the paths in a command's JSON, with the items of a list taken as one."""
    leaves = flattened(json.loads(run(f"{line} --json")))
    paths = {tuple("*" if isinstance(key, int) else key for key in path) for path in leaves}
    return sorted({".".join(path[:n]) for path in paths for n in range(1, len(path) + 1)})


def decided(options):
    """Return the columns that `subjfair decide` writes, and its decisions."""
    run(f"decide '{RELEASED / 'rule-credible.json'}' cases.csv --out out.csv {options}")
    written = pd.read_csv("out.csv")
    actions = ["refuse", "refer", "approve"]
    return {"columns": list(written), "decisions": spelt(written["decision"][:100], actions)}
