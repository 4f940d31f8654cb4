"""The commands, the plots and the reports."""

import html
import json

import numpy as np
import pytest
from typer.testing import CliRunner

import subjfair as sf
from subjfair.cli import app
from subjfair.presenting.blocks import Table
from tests.documents import flattened, sample

ROWS = [(i % 3 % 2, (i % 7 + i % 3 % 2 * 2) // 2, "fm"[i % 5 < 3], i % 2) for i in range(210)]
Y, X, Z, S = map(list, zip(*ROWS, strict=True))
SCORES = "audit-scores --score x --outcome y --reference m --cutoff 2.5 --top 10% --top 70"
AMOUNTS = "audit-amounts --amount x --outcome y --reference m --tolerance 0.5 --strata s"
HOSTILE = "<b>$x_{$\x1b[2J"


@pytest.fixture
def run(tmp_path):
    def run(line, *more, name="f"):
        lines = [f"{y},{x},{z.replace('f', name)},{s}" for y, x, z, s in ROWS]
        (tmp_path / "cases.csv").write_text("\n".join(["y,x,z,s", *lines]), encoding="utf-8")
        given = [*line.split(), tmp_path / "cases.csv", "--sensitive=z", *more]
        return CliRunner().invoke(app, [*map(str, given)], catch_exceptions=False)

    return run


@pytest.mark.parametrize(("line", "name"), [(SCORES, "score"), (AMOUNTS, "amount")])
def test_json_still_holds_all_that_version_1_did(run, line, name):
    then, now = sample(f"{name}-audit-v1.json"), flattened(json.loads(run(line, "--json").stdout))
    assert then.keys() <= now.keys()
    kept = {key: value for key, value in then.items() if key[0] not in ("summary", "reading")}
    assert {key: now[key] for key in kept} == pytest.approx(kept, abs=0.02)


def test_options_reach_the_library(run):
    options = "--lower-is-better --positive 0 --criterion equalized_odds --tolerance 0.3"
    found = json.loads(run(SCORES, *options.split(), "--credibility=0.8", "--json").stdout)
    settings = {"lower_is_better": True, "positive": 0, "credibility": 0.8}
    result = sf.audit_scores(Y, X, sensitive_features=Z, promises=sf.Gap(at_most=0.3), **settings)
    for key, table in {"at_cutoff": result.at(2.5), "at_top": result.at(top=[0.1, 70])}.items():
        assert flattened(found[key]) == pytest.approx(
            flattened(table.reset_index().to_dict("records"))
        )
    found = json.loads(run(AMOUNTS, "--json").stdout)["gaps"]
    gaps = sf.audit_amounts(Y, X, sensitive_features=Z, strata=S, tolerance=0.5).gaps
    assert flattened(found) == pytest.approx(flattened(gaps.to_dict("index")))


@pytest.mark.slow
@pytest.mark.parametrize("line", [f"{SCORES} --criterion impact_ratio", AMOUNTS])
def test_the_report_has_the_headline_and_the_source_and_labels_stay_text(run, line, tmp_path):
    shown = run(line, "--report", tmp_path / "audit.html", name=HOSTILE).stdout
    page = (tmp_path / "audit.html").read_text(encoding="utf-8")
    summary = json.loads(run(line, "--json", name=HOSTILE).stdout)["summary"]
    assert " ".join(shown.split()).startswith(summary)
    assert summary in html.unescape(page)
    assert "<dd>cases.csv</dd>" in page
    assert "<dt>Outcomes</dt><dd>y</dd>" in page
    assert "&lt;b&gt;$x_{$" in page
    assert "\x1b" not in shown + page


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{SCORES} --top many", "--top takes 10%"),
        (f"{SCORES} --top 500", "--top must be a share"),
        (AMOUNTS.replace("0.5", "-1"), "--tolerance must be"),
        (f"{AMOUNTS} --leave-out f", "two or more groups"),
    ],
)
def test_bad_input_is_one_line_and_leaves_no_report(run, line, message, tmp_path):
    done = run(line, "--report", tmp_path / "audit.html")
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr
    assert not (tmp_path / "audit.html").exists()


def test_plots_draw_the_results_own_bounds():
    scores = sf.audit_scores(Y, X, sensitive_features=Z)
    band = sf.plots.plot_scores(scores, "impact_ratio").collections[0].get_paths()[0].vertices
    assert set(band[:, 1]) == set(scores.cutoffs.loc["impact_ratio", ["lower", "upper"]].stack())
    amounts = sf.audit_amounts(Y, X, sensitive_features=Z)
    lines = np.array(sf.plots.plot_amounts(amounts, "bias").collections[0].get_segments())
    bounds = amounts.by_group.xs("bias", level="metric")[["lower", "upper"]]
    np.testing.assert_allclose(lines[..., 0], bounds)
    with pytest.raises(sf.InputError, match="a result of audit_scores"):
        sf.plots.plot_scores(amounts)


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("scores", [[1 / 3, 0.5, 2 / 3], [0.9999991, 0.9999993, 0.9999996]])
def test_a_printed_cut_off_selects_the_share_beside_it(scores, lower):
    result = sf.audit_scores(None, scores * 70, sensitive_features=Z, lower_is_better=lower)
    across = result.asking([], [1, 100, 200]).findings().sections[1]
    rows = next(block for block in across.blocks() if isinstance(block, Table)).rows[:3]
    shares = result.at([float(row[1]) for row in rows]).loc["impact_ratio", "share"]
    assert shares.tolist() == pytest.approx([1 / 3, 2 / 3, 1])


@pytest.mark.parametrize("lower", [False, True])
def test_the_band_between_two_scores_is_drawn_as_it_is(lower):
    result = sf.audit_scores(None, X, sensitive_features=Z, lower_is_better=lower)
    band = sf.plots.plot_scores(result).collections[0].get_paths()[0]
    for cutoff in np.arange(0.1, 4, 0.2):
        upper = result.at(cutoff)["upper"].iloc[0]
        assert band.contains_point((cutoff, upper - 1e-6))
        assert not band.contains_point((cutoff, upper + 1e-6))
