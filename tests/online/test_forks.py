"""A fork at each point where another thread may be in the middle of a decision."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import subjfair as sf
from subjfair.online import UnconstrainedLearner, problems
from subjfair.online.precedents.floor import Precedents
from tests.online.helpers import FAIR_POLICIES, execute

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork"),
    pytest.mark.filterwarnings("ignore:This process.*multi-threaded:DeprecationWarning"),
]
KINDS = [sf.HindsightGuard, *FAIR_POLICIES, UnconstrainedLearner]
COIN = problems.coin()
GIVE_UP = 50  # seconds: only a hang takes this long


def make(kind, ledger=None):
    guard = kind is sf.HindsightGuard
    return kind("euclidean", ledger=ledger) if guard else kind(COIN, 100, ledger=ledger)


def decide(decider):
    """Decide, take the decision in, and return its id."""
    guard = isinstance(decider, sf.HindsightGuard)
    id = (decider.decide(0, 1.0) if guard else decider.decide(0)).id
    assert id in decider.history().index
    return id


def in_a_child(work):
    """Return what `work` returns or raises in a forked process."""
    context = multiprocessing.get_context("fork")
    answers, sender = context.Pipe(duplex=False)

    def answer():
        try:
            sender.send(work())
        except Exception as error:
            sender.send(error)

    child = context.Process(target=answer)
    child.start()
    with answers, sender:
        try:
            assert answers.poll(GIVE_UP), "The child hangs."
            return answers.recv()
        finally:
            child.kill()
            child.join()


@contextmanager
def deciding(decider, owner, method):
    """Hold a thread's decision still, just after its first call of a method."""
    arrived, resume, original = threading.Event(), threading.Event(), getattr(owner, method)

    def paused(*arguments):
        result = original(*arguments)
        if not arrived.is_set():
            arrived.set()
            resume.wait()
        return result

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as pool:
        patch.setattr(owner, method, paused)
        decision = pool.submit(decide, decider)
        try:
            assert arrived.wait(GIVE_UP)
            yield decision
        finally:
            resume.set()


def choosing(decider):
    if isinstance(decider, sf.HindsightGuard):
        return deciding(decider, Precedents, "limit")
    return deciding(decider, decider.strategy, "rule")


@pytest.mark.parametrize("kind", KINDS)
def test_without_a_ledger_the_child_carries_on_alone(kind):
    decider = make(kind)
    with choosing(decider) as first:
        assert in_a_child(lambda: decide(decider)) == 1
    with deciding(decider, Precedents, "add") as second:
        assert in_a_child(lambda: decide(decider)) == 3
    assert (first.result(), second.result(), decide(decider)) == (1, 2, 3)


@pytest.mark.parametrize("kind", KINDS)
def test_a_child_forked_inside_a_transaction_fails_with_the_cause(kind, tmp_path):
    path = tmp_path / "ledger.db"
    decider = make(kind, path)
    with choosing(decider) as first:
        for work in (lambda: decide(decider), decider.history, lambda: make(kind, path)):
            error = in_a_child(work)
            assert isinstance(error, OSError)
            assert "forked while a thread was using a ledger" in str(error)
    assert (first.result(), decide(decider), len(make(kind, path).history())) == (1, 2, 2)
    assert execute(path, "PRAGMA integrity_check") == [("ok",)]


def test_a_child_forked_outside_a_transaction_shares_the_ledger(tmp_path):
    guard = make(sf.HindsightGuard, tmp_path / "ledger.db")
    # The decision is committed, but the thread still holds the guard's lock.
    with deciding(guard, Precedents, "add") as first:
        assert in_a_child(lambda: guard.decide(0, 7.0).id) == 2
    assert (first.result(), guard.decide(0, 0).value) == (1, 7)
