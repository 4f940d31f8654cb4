import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import subjfair as sf
from subjfair.online import UnconstrainedLearner, problems
from tests.online.helpers import FAIR_POLICIES, execute, feed, play, unfair_pairs

ROOT = Path(__file__).parents[2]
LOANS = problems.loans()
LINE = LOANS.distance


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a ledger? 100% #1.db"


def broken(history):
    return unfair_pairs(
        history.context.tolist(), history.decision.tolist(), lambda _, a, b: abs(a - b) / 4
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*FAIR_POLICIES, UnconstrainedLearner])
def test_stopping_at_step_50_and_reopening_gives_the_same_continuation(kind, path):
    def run(policy, steps):
        for step in steps:
            policy.decide(step % 5)
            # Outcomes come in threes, late and backwards, so some are awaited at step 50.
            for id in range(step - 1, step - 4, -1) if step % 3 == 1 and step > 1 else ():
                policy.observe(id, int(id % 5 == 4 and id % 4 > 0))
        return policy

    unbroken = run(kind(LOANS, 80), range(1, 91))
    run(kind(LOANS, 80, ledger=path), range(1, 51))
    resumed = run(kind(problems.loans(), 80, ledger=path), range(51, 91))
    assert resumed.history().equals(unbroken.history())
    assert resumed.posterior.equals(unbroken.posterior)


def lender(risk=lambda x, c, w: w, interest=0.25, **changes):
    arguments = {"hypotheses": [0.1, 0.4], "contexts": ["a", "b"], "distance": [[0, 1], [1, 0]]}
    return problems.bank(risk, interest, **arguments | changes)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (
            lambda path: sf.Cafe(lender(lambda x, c, w: w + 1e-6 * x), 50, ledger=path),
            "probabilities",
        ),
        (lambda path: sf.Cafe(lender(hypotheses=[0.4, 0.1]), 50, ledger=path), "probabilities"),
        (lambda path: sf.Cafe(lender(interest=0.26), 50, ledger=path), "payoffs"),
        (lambda path: sf.Cafe(lender(contexts=["b", "a"]), 50, ledger=path), "contexts"),
        (lambda path: sf.Cafe(lender(distance=[[0, 2], [2, 0]]), 50, ledger=path), "distance"),
        (lambda path: sf.Cafe(lender(lipschitz=2), 50, ledger=path), "lipschitz"),
        (lambda path: sf.Cafe(lender(prior=[1, 2]), 50, ledger=path), "prior"),
        (lambda path: sf.Cafe(lender(context_weights=[1, 2]), 50, ledger=path), "context_weights"),
        (lambda path: sf.Cafe(lender(), 51, ledger=path), "horizon"),
        (lambda path: sf.Cafe(lender(), 50, 0.3, ledger=path), "epsilon"),
        (lambda path: sf.Ratchet(lender(), 50, ledger=path), "written by Cafe, not Ratchet"),
        (lambda path: sf.HindsightGuard([[0]], ledger=path), "not HindsightGuard"),
        (
            lambda path: sf.Cafe(lender(lambda x, c, w: w + 0.1 * (x == 0.02)), 50, ledger=path),
            "another value at decision 1",
        ),
    ],
)
def test_a_different_problem_is_refused_and_the_ledger_is_untouched(other, cause, path):
    feed(sf.Cafe(lender(), 50, ledger=path), [0], "a")
    before = path.read_bytes()
    with pytest.raises(sf.InputError, match=f"different problem.*{cause}"):
        other(path)
    assert path.read_bytes() == before


def test_the_same_problem_written_another_way_is_accepted(path):
    sf.Cafe(lender(), 50, ledger=path).decide("a")
    rewritten = lender(lambda x, c, w: np.exp(np.log(w * 3)) / 3, lipschitz=1)
    assert sf.Cafe(rewritten, 50, ledger=str(path)).decide("b").id == 2


def test_two_handles_see_each_others_decisions_and_outcomes(path):
    first, second = (sf.Cafe(problems.coin(), 100, ledger=path) for _ in range(2))
    for _ in range(5):
        second.observe(first.decide(0).id, 0)
    with pytest.raises(sf.InputError, match="already been recorded"):
        first.observe(5, 0)
    assert (first.decide(0).value, second.decide(0).id) == (1, 7)


@pytest.mark.parametrize(
    ("distance", "context", "near"),
    [
        (LINE, 0, 1),
        ("cityblock", [0, 0.5], [0.125, 0.625]),
        (lambda a, b: 0.25 * (a != b), ("é", 1), ("=x'; DROP TABLE events", 1)),
    ],
)
def test_the_guard_resumes(distance, context, near, path):
    sf.HindsightGuard(distance, 40, higher_is_better=False, ledger=path).decide(context, 100)
    reopened = sf.HindsightGuard(distance, 40, higher_is_better=False, ledger=path)
    assert (reopened.decide(near, 150).value, reopened.decide(context, 150).value) == (110, 100)
    assert reopened.history().precedent.tolist()[1:] == [1, 1]
    with pytest.raises(sf.InputError, match="higher_is_better"):
        sf.HindsightGuard(distance, 40, ledger=path)


def test_the_guard_notices_a_changed_function(path):
    guard = sf.HindsightGuard(lambda a, b: abs(a - b), lambda s: s, ledger=path)
    guard.decide(0, 5)
    guard.decide(1, 5)
    with pytest.raises(sf.InputError, match="another value at decision 2"):
        sf.HindsightGuard(lambda a, b: 2 * abs(a - b), lambda s: s, ledger=path)
    with pytest.raises(sf.InputError, match="differ in lipschitz"):
        sf.HindsightGuard(lambda a, b: abs(a - b), lambda s: s * s, ledger=path)


def test_a_decision_that_cannot_be_committed_is_not_made(path, monkeypatch):
    monkeypatch.setattr("subjfair.online.ledger.database._LOCK_SECONDS", 0.01)
    guard = sf.HindsightGuard(LINE, ledger=path)
    with closing(sqlite3.connect(path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM events").fetchall()  # Its read lock blocks the commit.
        with pytest.raises(OSError, match=r"locked.*reading or writing.*Nothing was recorded"):
            guard.decide(0, 1.0)
        assert sf.HindsightGuard(LINE, ledger=path).history().empty  # Reading is not blocked.
    decision = guard.decide(0, 0.2)
    assert (decision.id, decision.value) == (1, 0.2)


def test_every_commit_asks_for_a_full_flush(path, monkeypatch):
    settings = []

    class Watched(sqlite3.Connection):
        def execute(self, statement, *values):
            if statement == "COMMIT":
                names = "fullfsync", "synchronous"
                settings.append([self.execute(f"PRAGMA {name}").fetchone()[0] for name in names])
            return super().execute(statement, *values)

    policy = sf.Cafe(LOANS, 50, ledger=path)
    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Watched))
    feed(policy, [0])
    assert settings == [[1, 3]] * 2  # 3 is EXTRA.


def test_a_distances_own_database_error_is_not_blamed_on_the_ledger(path):
    guard = sf.HindsightGuard(lambda a, b: execute(":memory:", "SELECT * FROM miles"), ledger=path)
    with pytest.raises(sqlite3.OperationalError, match="no such table: miles"):
        guard.decide("Ayr", 1)


def test_an_interrupt_while_learning_loses_nothing(monkeypatch):
    policy = feed(sf.Cafe(problems.coin(), 100), [0])
    second = policy.decide(0)

    def interrupt_once(state):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(policy.strategy, "weigh", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        policy.observe(second.id, 0)
    assert policy.posterior["A"] == pytest.approx(0.9)


@pytest.mark.slow
@pytest.mark.parametrize("lost", [1, 6, 8, 100, 4096])
def test_a_ledger_that_is_cut_short_is_refused(lost, path):
    policy = sf.Cafe(LOANS, 50, ledger=path)
    for _ in range(100):
        policy.decide(0)
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(sf.FormatError, match="damaged"):
        sf.Cafe(LOANS, 50, ledger=path)


def test_other_files_are_refused_and_left_alone(path):
    path.write_text("id,amount\n" * 200)
    with pytest.raises(sf.FormatError, match="not a ledger"):
        sf.Cafe(LOANS, 50, ledger=path)
    assert path.read_text() == "id,amount\n" * 200
    for bad in (path.parent, path.parent / "missing" / "ledger.db", ":memory:"):
        with pytest.raises(sf.InputError, match="file"):
            sf.Cafe(LOANS, 50, ledger=bad)


def test_a_ledger_that_is_rolled_back_or_removed_in_use_stops_decisions(path):
    policy = sf.Cafe(LOANS, 50, ledger=path)
    backup = path.read_bytes()
    policy.decide(0)
    path.write_bytes(backup)
    with pytest.raises(sf.FormatError, match="replaced or edited"):
        policy.decide(0)
    path.unlink()
    with pytest.raises(OSError, match="Cannot use the ledger"):
        policy.decide(0)


def start_writer(kind, path, seed, count):
    command = [sys.executable, "-m", "tests.online.writer", kind, str(path), str(seed), str(count)]
    return subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def returned(output):
    """The decisions that a writer was given. A kill can cut its last line short."""
    lines = (line.split() for line in output.splitlines(keepends=True) if line.endswith(b"\n"))
    return {int(id): float(value) for id, value in lines}


def reopen(kind, path):
    if kind == "guard":
        return sf.HindsightGuard(LINE, ledger=path)
    return sf.Ratchet(LOANS, 2000, ledger=path)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ratchet", "guard"])
def test_two_processes_share_a_ledger_fairly(kind, path):
    with start_writer(kind, path, 1, 60) as one, start_writer(kind, path, 2, 60) as two:
        for writer in (one, two):
            assert writer.stdout.readline() == b"ready\n"
        for writer in (one, two):
            writer.stdin.close()
        first, second = (returned(writer.stdout.read()) for writer in (one, two))
    history = reopen(kind, path).history()
    assert len(history) == 120
    assert history.decision.to_dict() == first | second
    assert min(second) < max(first)
    assert min(first) < max(second)
    assert broken(history) == []


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ratchet", "guard"])
def test_killing_a_writer_at_random_moments_loses_and_undercuts_nothing(kind, path):
    rng, promised = np.random.default_rng(0), {}
    for seed in range(6):
        with start_writer(kind, path, seed, -1) as writer:
            try:
                assert writer.stdout.readline() == b"ready\n"
                writer.stdin.close()
                output = writer.stdout.readline()
                time.sleep(rng.uniform(0, 0.08))
            finally:
                writer.kill()
            fresh = returned(output + writer.stdout.read())
        assert fresh
        assert not fresh.keys() & promised.keys()
        promised |= fresh

    survivor = reopen(kind, path)
    if kind == "guard":
        for context in range(5):
            survivor.decide(context, 0.0)
    else:
        play(survivor, "risky", 20, rng)
    history = survivor.history()
    assert promised.items() <= history.decision.to_dict().items()
    assert broken(history) == []
    assert execute(path, "PRAGMA integrity_check") == [("ok",)]
