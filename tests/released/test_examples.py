"""The releases' examples still run. One that today's docs still show is run there, not here."""

import doctest
import inspect
import re

import pytest

from docs import interface
from docs.examples import ROOT, examples
from tests import test_examples as today
from tests.released import calls, second
from tests.released.calls import SAMPLES

pytestmark = [
    pytest.mark.slow,
    pytest.mark.fixed_seed,
    pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning"),
]

DOCSTRINGS = {
    f"{version}:{name}": text
    for version, release in {"0.1.0": calls, "0.2.0": second}.items()
    for name, text in release.recorded("docstrings.json").items()
}
SENTENCE = re.compile(r"[a-z]+ [a-z]+ [a-z]+")
ERROR = re.compile(r"\w+Error:")


def code_of(page):
    return [example.code for example in examples(page)]


def is_still_shown(page):
    path = ROOT / ("" if page.stem == "README" else "docs") / page.name
    then = code_of(page)
    return path.exists() and code_of(path)[: len(then)] == then


def changed_docstrings():
    public = [value for *_, value in interface.public_names()]
    public += interface.result_types(public)
    public += [m for cls in filter(inspect.isclass, public) for *_, m in interface.members(cls)]
    shown = [inspect.getdoc(value) or "" for value in public]
    return [name for name, then in DOCSTRINGS.items() if not any(then.strip() in s for s in shown)]


class AnyWording(doctest.OutputChecker):
    def check_output(self, want, got, optionflags):
        if SENTENCE.search(want):
            return bool(got.strip()) and ERROR.findall(got) == ERROR.findall(want)
        return super().check_output(want, got, optionflags)


PAGES = [page for page in SAMPLES.glob("*/pages/*.md") if not is_still_shown(page)]


@pytest.mark.parametrize("page", today.cases(PAGES))
def test_a_page_that_has_changed_still_runs_as_it_was(page, request, tmp_path, monkeypatch):
    assert list(today.run_page(page, request, tmp_path, monkeypatch))


@pytest.mark.parametrize("name", changed_docstrings())
def test_a_docstring_that_has_changed_still_runs_as_it_was(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(DOCSTRINGS[name], {}, name, None, 0)
    flags, report = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS, []
    result = doctest.DocTestRunner(AnyWording(), False, flags).run(test, out=report.append)
    assert not result.failed, "".join(report)
