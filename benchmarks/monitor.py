"""How often is a monitor ever wrong, and how soon does it notice a change?

Each run has 100 batches, and the verdict is read after every one. For speed, the first four suites
draw each batch's sums, and give them to the functions behind `Monitor`.
SUBJFAIR_DATA names the folder of real tables.

    python -m benchmarks.monitor changes
    python -m benchmarks.monitor tables
    python -m benchmarks.monitor classes
    python -m benchmarks.monitor proxy
    python -m benchmarks.monitor clusters
    python -m benchmarks.monitor windows
    python -m benchmarks.monitor speed
"""

import argparse
import os
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import subjfair as sf
from benchmarks.compare import CLASSES, RARE_RACES, mortgages
from benchmarks.decided import adult, compas
from subjfair.auditing.monitor.bets import gather_evidence
from subjfair.auditing.monitor.periods import bound_period
from subjfair.auditing.monitor.proxy.ends import Contrasts, Sums
from subjfair.auditing.monitor.proxy.sequential import Periods, bet_on_inner_end
from subjfair.auditing.monitor.verdicts import observe
from subjfair.evidence.bracket import OVERSHOOT, BracketedMeans
from subjfair.promises.labels import Labels

BATCHES, RISK = 100, 0.05
PARITY = sf.Gap("demographic_parity", at_most=0.05)
BINARY = Labels((0, 1), (0, 1), 1, 1)


def first_alarm(hits, misses, promise, risk=RISK):
    """Return the batch that raises the alarm, counted from 1, or infinity."""
    raised = gather_evidence(hits, misses, promise).log_capital >= -np.log(risk)
    return raised.argmax() + 1 if raised.any() else np.inf


def cleared(hits, misses, promise, after, risk=RISK):
    return bound_period(hits[:after], misses[:after], promise, risk, np.ones(after, bool)).cleared


def two_groups(gaps, rng):
    rates = 0.45 + np.multiply.outer(gaps, [0.5, -0.5])
    hits = rng.binomial(100, rates)[:, None].astype(float)
    return hits, 100 - hits


def changes(runs, rng):
    def alarms(gaps):
        return np.array([first_alarm(*two_groups(gaps, rng), PARITY) for _ in range(runs)])

    def first(wanted, gaps, start):
        """Return the median number of batches until `cleared` is as wanted."""
        found = []
        for _ in range(runs):
            counts = two_groups(gaps, rng)
            if wanted or cleared(*counts, PARITY, start):
                later = range(start + 1, len(gaps) + 1)
                at = next((t for t in later if cleared(*counts, PARITY, t) == wanted), np.inf)
                found.append(at - start)
        half, most = np.quantile(found, [0.5, 0.9], method="higher")
        return f"median {half:g}, and {most:g} in 9 of 10"

    def jump(before, after, at=50, then=50):
        return np.repeat([before, after], [at, then])

    print(f"False alarms at a gap of .05: {np.isfinite(alarms(jump(0.05, 0.05))).mean():.1%}")
    print(f"Delay at .15 from the start: {np.median(alarms(jump(0.15, 0.15))):g}")
    for before in (0.05, 0):
        at = alarms(jump(before, 0.15))
        print(f"Delay after {before} jumps to .15 at batch 50: {np.median(at[at > 50]) - 50:g}")
    print(f"First within at a gap of 0: {first(True, jump(0, 0), 0)}")
    for after, at in [(0.15, 50), (0.15, 500), (0.07, 500)]:
        took = first(False, jump(0, after, at, 200), at)
        print(f"Within withdrawn after 0 jumps to {after} at batch {at}: {took}")


def tables(runs, rng):
    two, six, sexes = compas(), compas(every_race=True), adult()
    print("| Table | Batch | Figure | True | Ever a false alarm | Ever a false within |")
    print("|---" * 6 + "|")
    for name, table, size, kind, criterion in [
        ("COMPAS, two races", two, 200, sf.Gap, "demographic_parity"),
        ("COMPAS, two races", two, 200, sf.Ratio, "demographic_parity"),
        ("COMPAS, two races", two, 200, sf.Gap, "equalized_odds"),
        ("COMPAS, two races", two, 2000, sf.Gap, "predictive_parity"),
        ("COMPAS, six races", six, 500, sf.Gap, "demographic_parity"),
        ("COMPAS, six races", six, 500, sf.Ratio, "demographic_parity"),
        ("Adult, sexes", sexes, 30, sf.Ratio, "demographic_parity"),
        ("Adult, sexes", sexes, 500, sf.Ratio, "equal_opportunity"),
        ("Adult, five races", adult("race"), 2000, sf.Gap, "false_positive_rate"),
    ]:
        population = table.groupby(["current", "outcome", "group"]).size().unstack(fill_value=0)
        population = population.to_numpy().reshape(2, 2, -1)
        truth = kind(criterion).figure(float(kind(criterion).in_draws(population, BINARY)))
        promise, wrong = kind(criterion, truth), np.zeros(2)
        for _ in range(runs):
            counts = rng.multinomial(size, population.ravel() / len(table), BATCHES).astype(float)
            counts = np.moveaxis(counts.reshape(BATCHES, *population.shape), 0, 2)
            split = [np.concatenate(x).swapaxes(0, 1) for x in promise.rates(BINARY).split(counts)]
            within = any(cleared(*split, promise, t) for t in range(1, BATCHES + 1))
            wrong += np.isfinite(first_alarm(*split, promise)), within
        shares = " | ".join(f"{share:.1%}" for share in wrong / runs)
        print(f"| {name} | {size:,} | {promise.spelled} | {truth:.3f} | {shares} |", flush=True)


def classes(runs, rng):
    """Limit race, sex and age at their true figures, and count runs with any wrong verdict."""
    cells = mortgages().groupby([*CLASSES, "current"], dropna=False).size().reset_index(name="n")
    approved = cells["current"].to_numpy()[:, None]
    population = cells["n"].to_numpy()
    risk = RISK / len(CLASSES)

    def split(counts, column):
        """Return the hits and the misses of ``counts[batch, cell]``, with the reference first."""
        others = set(cells[column].dropna()) - {CLASSES[column], *RARE_RACES}
        is_in = cells[[column]].to_numpy() == [CLASSES[column], *sorted(others)]
        return [1.0 * (counts @ (is_in * own))[:, None] for own in (approved, 1 - approved)]

    print("| Batch | Figure | Ever a false alarm | Ever a false within |")
    print("|---" * 4 + "|")
    for size, kind in [(500, sf.Ratio), (5000, sf.Ratio), (500, sf.Gap)]:
        promises = []
        for column, reference in CLASSES.items():
            promise = kind("demographic_parity", by=column, reference=reference)
            promises.append(promise.restated(observe(promise, *split(population[None], column))))
        wrong = np.zeros(2)
        for _ in range(runs):
            counts = rng.multinomial(size, population / population.sum(), BATCHES)
            each = [(*split(counts, promise.by), promise) for promise in promises]
            alarm = any(np.isfinite(first_alarm(*own, risk)) for own in each)
            within = any(cleared(*own, t, risk) for own in each for t in range(1, BATCHES + 1))
            wrong += alarm, within
        shares = " | ".join(f"{share:.1%}" for share in wrong / runs)
        print(f"| {size:,} | {kind.__name__} | {shares} |", flush=True)


def proxy_sums(counts, probabilities, selected):
    """Return the sums of batches that hold ``counts[batch, row]`` people like each row."""
    outer = np.einsum("rg,rh->rgh", probabilities, probabilities)
    products = np.tensordot(counts, outer, 1)
    of_hits = np.tensordot(counts * selected, outer, 1)[:, None]
    return Sums(products, of_hits.sum(axis=-1), products, of_hits, np.ones(len(counts)))


def first_by_proxy(sums, promise, margins, risk=RISK):
    """Return the first batches with an alarm, a warning of the outer end, and a "within"."""
    rung = bet_on_inner_end(sums, promise, len(margins)).log_capital >= -np.log(risk)
    first = np.full(3, np.inf)
    for n in range(1, len(rung) + 1):
        periods = Periods(sums.take(slice(n)), promise, risk, margins[None], np.zeros(n))
        alarm = rung[n - 1] and periods.past_both_ends() is not None
        warned = periods.past_outer_end() is not None
        within = not warned and np.isinf(first[2]) and periods.bound(np.ones(n, bool)).cleared
        first = np.fmin(first, np.where([alarm, warned, within], n, np.inf))
        if alarm:
            break
    return first


def proxy(runs, rng):
    """Watch 50 batches of COMPAS by surname, with limits at the true figure and at either end."""
    table = pd.read_csv(Path(os.environ["SUBJFAIR_DATA"]) / "compas_proxy.csv")
    probabilities = table[["p_white", "p_black", "p_hispanic"]].to_numpy()
    probabilities = probabilities / probabilities.sum(axis=1, keepdims=True)
    races = 1.0 * (table[["race"]].to_numpy() == ["White", "Black", "Hispanic"])
    everyone = np.ones((1, len(table)))
    print("| Rule | Groups | Batch | Figure | True | Limit | Alarm | Warning | Within |")
    print("|---" * 9 + "|")
    for rule, n_groups, size, kind, limits in [
        ("decile_score <= 4", 2, 500, sf.Gap, ["true", "inner", "outer", 0.02, 0.05]),
        ("decile_score <= 4", 2, 500, sf.Ratio, ["true", "outer", 0.8]),
        ("decile_score <= 4", 3, 500, sf.Gap, ["true", 0.05]),
        ("decile_score <= 4", 3, 2000, sf.Ratio, ["true", 0.8]),
        ("decile_score >= 10", 2, 50, sf.Gap, ["true", "outer"]),
        ("age >= 22", 2, 500, sf.Gap, ["true", 0.1]),
        ("age >= 22", 3, 500, sf.Ratio, ["true", 0.8]),
    ]:
        selected = table.eval(rule).to_numpy()
        promise = kind("demographic_parity")
        whole = proxy_sums(everyone, probabilities, selected)
        corners = Contrasts.of(whole, promise, np.argwhere(promise.pairs(n_groups)))
        closer = corners.closer_by(OVERSHOOT)
        margins = BracketedMeans(1.0 * selected, probabilities, everyone[0]).margins[:n_groups]
        named = {
            "true": proxy_sums(everyone, races, selected).figures(promise, n_groups)[0, 0],
            "inner": promise.figure(promise.distance(closer.high, closer.low).min(axis=2).max()),
            "outer": promise.figure(promise.distance(corners.high, corners.low).max()),
        }
        for limit in limits:
            promise = promise.restated(float(named.get(limit, limit)))
            firsts = []
            for _ in range(runs):
                counts = rng.multinomial(size, everyone[0] / len(table), 50)
                sums = proxy_sums(counts, probabilities, selected)
                firsts.append(first_by_proxy(sums, promise, margins))
            shares = np.isfinite(firsts).mean(axis=0)
            medians = np.quantile(firsts, 0.5, axis=0, method="higher")
            cells = [rule, n_groups, size, kind.__name__, f"{named['true']:.3f}"]
            cells.append(f"{promise.stated:.3f}" + f" ({limit})" * (limit in named))
            for share, median in zip(shares, medians, strict=True):
                cells.append(f"{share:.1%}" + f", by {median:g}" * bool(np.isfinite(median)))
            print("|", " | ".join(map(str, cells)), "|", flush=True)


def clusters(runs, rng):
    """Give `Monitor` itself 20 batches of 100 people, who each have one to about twenty rows."""
    table, wrong = compas(), np.zeros(2)
    truth = np.ptp(table.groupby("group")["current"].mean())
    decisions, groups = table["current"].to_numpy(), table["group"].to_numpy()
    for _ in range(runs):
        monitor, verdicts = sf.Monitor(sf.Gap("demographic_parity", truth)), set()
        for batch in range(20):
            people = np.arange(100).repeat(rng.geometric(0.3, 100))
            rows = rng.integers(len(table), size=100)[people]
            given = {"sensitive_features": groups[rows], "clusters": 100 * batch + people}
            verdicts.add(monitor.update(None, decisions[rows], name=batch, **given).verdict)
        wrong += "exceeds" in verdicts, "within" in verdicts
    print("Ever a false alarm: {:.1%}. Ever a false within: {:.1%}.".format(*wrong / runs))


def windows(runs, rng):
    """Give `Monitor` 24 rolling windows of 1,200 people, each of which has only 100 new ones."""
    table, wrong = compas(), np.zeros(2)
    truth = np.ptp(table.groupby("group")["current"].mean())
    for _ in range(runs):
        monitor, verdicts = sf.Monitor(sf.Gap("demographic_parity", truth)), set()
        people = table[["current", "group"]].sample(3500, replace=True, random_state=rng)
        people = people.assign(person=rng.permutation(10**6)[:3500])
        for batch in range(24):
            given = {"data": people[100 * batch :][:1200], "clusters": "person", "name": batch}
            monitor.update(None, "current", sensitive_features="group", **given)
            verdicts.add(monitor.verdict)
        wrong += "exceeds" in verdicts, "within" in verdicts
    print("Ever a false alarm: {:.1%}. Ever a false within: {:.1%}.".format(*wrong / runs))


def speed(_runs, rng):
    """Time the 21 updates of 20 groups around batch 50 and around batch 500, in turn."""

    def batch(size):
        return pd.DataFrame({"d": rng.integers(2, size=size), "z": rng.integers(20, size=size)})

    def seconds(monitor, table):
        start = time.process_time()
        monitor.update(None, "d", sensitive_features="z", data=table)
        return time.process_time() - start

    for size in (500, 5000):
        young = sf.Monitor(PARITY)
        old = sf.Monitor(PARITY)
        for monitor, length in [(young, 39), (old, 489)]:
            for _ in range(length):
                seconds(monitor, batch(size))
        tables = [batch(size) for _ in range(21)]
        early, late = np.median([[seconds(m, each) for m in (young, old)] for each in tables], 0)
        took = f"{1000 * early:.0f} ms at batch 50 and {1000 * late:.0f} ms at 500"
        print(f"{size:,} rows: {took} ({old.verdict}), or {late / early:.2f} times", flush=True)


def main():
    every = changes, tables, classes, proxy, clusters, windows, speed
    suites = {suite.__name__: suite for suite in every}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sf.SubjfairWarning)
    suites[arguments.suite](arguments.runs, np.random.default_rng(arguments.seed))


if __name__ == "__main__":
    main()
