"""Each result opens with a sentence that agrees with its table, in a terminal and in Jupyter."""

import html

import pytest

import subjfair as sf

TRUTH = sf.datasets.lending_population()
RULE = sf.dominance_rule(TRUTH)


@pytest.mark.parametrize(
    ("make", "figure"),
    [
        (lambda: sf.evaluate(RULE, TRUTH), lambda t: f"{t.loc['utility', 'mean']:.3g} a person"),
        (
            lambda: sf.frontier(TRUTH, fairness_weights=[0, 0.9]),
            lambda t: "from {:.3g} to {:.3g}".format(*t["utility", "mean"]),
        ),
        (
            lambda: sf.balance(RULE, TRUTH),
            lambda t: f"gap is {t['mean'].unstack().diff().abs().max(axis=None):.3g}",
        ),
        (lambda: sf.smoothness(RULE, TRUTH), lambda t: f"constant {t['constant'].item():.4g}"),
    ],
)
def test_the_sentence_states_the_tables_figure(make, figure):
    result = make()
    expected = figure(result.to_pandas())
    assert expected in repr(result).splitlines()[0]
    assert html.escape(expected) in result._repr_html_()


def test_a_frontier_prints_its_means_within_a_page():
    result = sf.frontier(TRUTH, fairness_weights=[0, 0.9])
    table = repr(result).splitlines()[-3:]
    assert max(map(len, table)) <= 100
    printed = [float(cell) for cell in table[-1].split()[1:]]
    assert printed == pytest.approx(result.table.loc[0.9].xs("mean", level=1).tolist(), rel=1e-3)
