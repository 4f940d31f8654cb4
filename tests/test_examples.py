"""The examples in the README and the docs print what is shown, and the notebooks run."""

import re
import warnings

import matplotlib.pyplot as plt
import nbclient
import nbformat
import pytest

import subjfair as sf
from docs.examples import PAGES, ROOT, examples, run, shows

USES_PYMC = re.compile("import (pymc|arviz|bambi)|<!-- within")


def cases(paths):
    """Mark the files that use PyMC or ArviZ, so that they run on both generations."""
    return [
        pytest.param(
            path, id=path.relative_to(ROOT).as_posix(), marks=[pytest.mark.pymc] * uses_pymc
        )
        for path in sorted(paths)
        for uses_pymc in [bool(USES_PYMC.search(path.read_text("utf-8")))]
    ]


@pytest.mark.slow
@pytest.mark.fixed_seed
@pytest.mark.parametrize("page", cases(filter(examples, PAGES)))
def test_the_examples_of_a_page_print_what_it_shows(page, request, tmp_path, monkeypatch):
    # Whether a chain draws a warning is luck, and a seed gives another chain on another machine.
    warnings.filterwarnings("ignore", ".*MCMC", sf.SubjfairWarning)
    warnings.filterwarnings("ignore", "DataTree.ds is deprecated")  # xarray, of Bambi's own code
    warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")  # about the machine
    for example, printed, notes in run_page(page, request, tmp_path, monkeypatch):
        assert not notes
        assert shows(example.shown, printed, example.tolerance), f"{example.code}\n{printed}"
        if example.picture:
            assert plt.get_fignums(), example.code
            assert (page.parent / example.picture).exists()


def run_page(page, request, tmp_path, monkeypatch):
    if any("load_compas" in example.code for example in examples(page)):
        request.getfixturevalue("data_folder")
    monkeypatch.chdir(tmp_path)
    return run(page)


@pytest.mark.parametrize(
    ("shown", "tolerance", "expected"),
    [
        ("Gap 0.051\nwithin, 95%\n1,000 rows\n", 0, True),
        ("Gap   0.052 within, 95% 1,000 rows\n", 0, True),
        ("Gap 0.053\nwithin, 95%\n1,000 rows\n", 0, False),
        ("Gap 0.051\nwithin, 95%\n1,001 rows\n", 0, False),
        ("Gap 0.07\nwithin, 94%\n1,010 rows\n", 0.02, True),
        ("Gap 0.08\nwithin, 95%\n1,000 rows\n", 0.02, False),
        ("Gap 0.051\nwithin, 90%\n1,000 rows\n", 0.02, False),
        ("Gap 0.051\nexceeds, 95%\n1,000 rows\n", 0.5, False),
        ("Gap 0.051\n", 0, False),
        ("", 0, False),
        ("Gap 0.051\n...\n", 0, True),
        ("...\nwithin, 95%\n...\n", 0, True),
        ("...\nwithin, 95%\n", 0, False),
        ("...\n1,000 rows\n...\nGap 0.051\n...\n", 0, False),
    ],
)
def test_an_output_may_differ_only_by_rounding_sampling_or_marked_lines(shown, tolerance, expected):
    assert shows(shown, "Gap 0.051\nwithin, 95%\n1,000 rows\n", tolerance) == expected


def subjfair_warnings(cells):
    texts = [out.get("text", "") for cell in cells for out in cell.outputs]
    return len(re.findall("SubjfairWarning(?!.*MCMC)", "".join(texts)))


@pytest.mark.slow
@pytest.mark.parametrize("path", cases(ROOT.glob("notebooks/*.ipynb")))
def test_a_notebook_is_saved_with_its_outputs_and_runs(path, request, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert any("image/png" in out.get("data", {}) for cell in code for out in cell.outputs)
    if any(re.search("load_compas|SUBJFAIR_DATA", cell.source) for cell in code):
        request.getfixturevalue("data_folder")
    assert not subjfair_warnings(code)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=900, kernel_name="python3")
    assert not subjfair_warnings(code)
