"""Write the samples in tests/samples/0.1.0, by running that release.

Unpack the release (commit f18b0c4) into a folder, and from there run

    PYTHONPATH=.:<this checkout> python -m tests.released.record

under each scikit-learn that constraints.txt pins. A file that exists is left as it is.
"""

import contextlib
import gzip
import inspect
import json
import pickle
import re
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import subjfair as sf
from tests.released import calls
from tests.released.calls import FEATURES, RELEASED

SOURCE = Path(sf.__file__).parents[1]
PROFIT = pd.DataFrame({"refuse": [0, 0], "refer": [-0.5, 0.5], "approve": [-2, 1]})
FIT = "fit cases.csv --outcome repaid --sensitive group --features income,years --out rule.json"
AUDIT = "audit cases.csv --decision approved --sensitive sex"
LINES = [
    FIT,
    f"{FIT} --tolerance 0.3 --pool isle --pool west --leave-out reef",
    AUDIT,
    f"{AUDIT} --outcome repaid --sensitive home",
    "audit-hindsight cases.csv --decision repaid --features years --lipschitz 0.1 --across-time",
]


def new(name):
    """Return the path of a sample that is still to be written, or None."""
    path = RELEASED / name
    path.parent.mkdir(parents=True, exist_ok=True)
    return None if path.exists() else path


def write(name, make):
    if path := new(name):
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in make().items()]
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def interface():
    from scripts import api_reference as api  # the release's own

    names = list(api.public_names())
    public = [value for *_, value in names]
    found = {}
    for prefix in dict.fromkeys(prefix for prefix, *_ in names):
        module = sf
        for part in prefix.split(".")[1:]:
            module = getattr(module, part)
        for name in module.__all__:
            value, entry = getattr(module, name), {}
            if inspect.ismodule(value):
                continue
            if not (inspect.isabstract(value) or api.is_error(value) or value is sf.Rule):
                entry["parameters"] = calls.parameters(value)
            if inspect.isclass(value):
                entry["bases"] = [
                    base.__name__
                    for base in value.__mro__[1:-1]
                    if base in public or (api.is_error(value) and base.__module__ == "builtins")
                ]
            found[f"{prefix}.{name}"] = entry
    for cls in filter(inspect.isclass, [*public, *api.result_types(public)]):
        if not api.is_error(cls):
            instance = calls.makers()[cls.__name__]()
            shapes = {name: calls.shape_of(getattr(instance, name)) for name in documented(cls)}
            found[cls.__name__] = {"members": shapes, "fields": getattr(cls, "_fields", [])}
    return found


def documented(cls):
    """Return a class's own public members, and the attributes that its docstrings list."""
    names = set()
    for base in cls.__mro__:
        if base.__module__.startswith("subjfair"):
            names |= {*vars(base), *inspect.get_annotations(base)}
            text = inspect.cleandoc(base.__doc__).partition("Attributes\n---")[2].split("\n\n")[0]
            for heads in re.findall(r"(?m)^\w[\w, ]*", text):
                names |= set(re.findall(r"\w+", heads))
    return sorted(name for name in names if not name.startswith(("_", "set_")))


def docstrings(root):
    """Return the examples under each heading of the release's docs/api.md."""
    _, *parts = re.split(r"(?m)^#{3,} `?([\w.]+).*$", (root / "docs/api.md").read_text("utf-8"))
    blocks = [re.findall(r"(?ms)^```pycon\n(.*?)^```", text) for text in parts[1::2]]
    return {name: "\n".join(own) for name, own in zip(parts[::2], blocks, strict=True) if own}


def pages():
    for page in [SOURCE / "README.md", *SOURCE.glob("docs/*.md")]:
        blocks = re.findall(r"(?ms)^```(?:python|console)\n.*?^```\n", page.read_text("utf-8"))
        runs = any(block.startswith("```python") or "$ subjfair" in block for block in blocks)
        if runs and (path := new(f"pages/{page.name}")):
            path.write_text("\n".join(blocks), encoding="utf-8")


def saved_files():
    past = calls.people(3000, 0)
    seen = past.query("income != 'low' or home == '007'")
    belief = sf.DirichletNetwork().fit(FEATURES, "repaid", "group", seen, bins=2)
    gaps = past[:300].assign(years=past["years"].mask(past.index % 9 == 0))
    small = ("income", "grade", ["sex", "home"], past[:200])
    makers = {
        "rule-credible": lambda: sf.credible_rule(belief, PROFIT, 0.98),
        "rule-certified": lambda: sf.certified_rule(
            belief, tolerance=0.1, pool=["isle", "north"], leave_out="west"
        ),
        "rule-parametric": lambda: sf.parametric_rule(
            sf.LogisticNetwork(chains=2).fit(FEATURES, "repaid", "group", gaps, rng=0),
            PROFIT,
            fairness_weight=0.98,
            rng=0,
        ),
        "belief-default-prior": lambda: sf.DirichletNetwork("y->x->z").fit(*small),
        "belief-table-prior": lambda: sf.DirichletNetwork(
            "x<-y->z", np.arange(1, 37).reshape(3, 3, 4)
        ).fit(*small),
    }
    for name, make in makers.items():
        if path := new(f"{name}.json"):
            make().save(path)


def classifiers(folder):
    def fair(estimator=None, tolerance=0.1, **settings):
        return sf.FairClassifier(estimator, tolerance=tolerance, random_state=0, **settings)

    def encoder():
        text = (OneHotEncoder(sparse_output=False), ["income", "home"])
        return make_column_transformer(text, remainder="passthrough")

    crossed = {"pool": ["isle / f", "isle / m"], "leave_out": ["west / f", "west / m"]}
    tree = make_pipeline(encoder(), DecisionTreeClassifier(max_depth=3))
    models = {
        "blind": (fair(), "repaid", "group"),
        "group-aware": (fair(None, 0.2, group_aware=True, **crossed), "repaid", ["group", "sex"]),
        "own-pipeline": (fair(tree, criterion="demographic_parity"), "repaid", "group"),
        "unconstrained": (fair(tolerance=1), "repaid", "group"),
        "no-groups": (fair(), "repaid", None),
        "named-actions": (fair(utility=PROFIT, criterion="equal_opportunity"), "repaid", "group"),
        "three-classes": (fair(tolerance=0.15), "grade", "group"),
        "in-a-pipeline": (make_pipeline(encoder(), fair()), "repaid", "group"),
    }
    unfitted = fair(tree, 0.3, utility=PROFIT, pool=["isle", "west"], credibility=0.9, positive=1)
    past, found = calls.people(4000, 0), {}

    def keep(name, model):
        (RELEASED / folder / f"{name}.pickle.gz").write_bytes(
            gzip.compress(pickle.dumps(model), mtime=0)
        )

    keep("unfitted", unfitted)
    for name, (model, outcome, groups) in models.items():
        key = "fairclassifier__" * hasattr(model, "steps") + "sensitive_features"
        keep(name, model.fit(past[FEATURES], past[outcome], **{key: groups and past[groups]}))
        reads = [FEATURES, outcome, groups if name == "group-aware" else None]
        found[name] = {"reads": reads, "gives": calls.of_classifier(model, *reads)}
    return found


def main():
    if RELEASED.is_relative_to(SOURCE) or sf.__version__ != RELEASED.name:
        raise SystemExit(f"subjfair came from {SOURCE}, which is not the unpacked release.")
    warnings.simplefilter("ignore", sf.SubjfairWarning)
    pages()
    saved_files()
    write("docstrings.json", lambda: docstrings(SOURCE))
    write("interface.json", interface)
    write("commands.json", calls.commands)
    rules, beliefs = calls.rules().items(), calls.beliefs().items()
    write("rules.json", lambda: {k: calls.of_rule(sf.load(path), x) for k, (path, x) in rules})
    write("beliefs.json", lambda: {k: calls.of_belief(sf.load(path)) for k, path in beliefs})
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write("json-keys.json", lambda: {line: calls.keys_of(line) for line in LINES})
        options = ["", "--id id", "--id number", "--id id --seed 7"]
        write("decide.json", lambda: {each: calls.decided(each) for each in options})
    folder = f"scikit-learn-{sklearn.__version__}"
    write(f"{folder}/classifiers.json", lambda: classifiers(folder))


if __name__ == "__main__":
    main()
