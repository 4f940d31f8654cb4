"""The stored file: its checksums, its samples, and the migration from format 1."""

import json
import shutil
import sqlite3
import zlib
from collections import Counter
from pathlib import Path

import pytest

import subjfair as sf
from subjfair.online import problems
from tests.online.helpers import execute

SAMPLES = Path(__file__).parents[1] / "samples"
COIN = problems.coin()
OPEN = {
    "policy": lambda path: sf.Cafe(COIN, 100, ledger=path),
    "guard": lambda path: sf.HindsightGuard("euclidean", 100, ledger=path),
    "long": lambda path: sf.HindsightGuard("cityblock", 2, ledger=path),
}
LONG = [1000.5 - i for i in range(300)]


@pytest.fixture
def sample(tmp_path):
    return lambda version, kind: Path(
        shutil.copy(SAMPLES / f"ledger-v{version}-{kind}.db", tmp_path)
    )


def version_of(path):
    return execute(path, "PRAGMA user_version")[0][0]


@pytest.mark.parametrize("version", [1, 2])
def test_the_samples_open_whole_and_are_left_alone_until_written_to(version, sample):
    paths = [sample(version, kind) for kind in ("policy", "guard")]
    policy, guard = OPEN["policy"](paths[0]), OPEN["guard"](paths[1])
    assert policy.history().decision.tolist() == [0.01] * 5 + [1, 1]
    assert policy.history().pending.tolist() == [False] * 5 + [True, False]
    assert guard.history().decision.tolist() == [5000, 4500]
    for path in paths:
        assert path.read_bytes() == (SAMPLES / path.name).read_bytes()

    policy.observe(6, 0)
    assert guard.decide([30, 3], 0).value == 4900
    assert [version_of(path) for path in paths] == [2, 2]
    assert OPEN["policy"](paths[0]).posterior["A"] == pytest.approx(3**5 / (3**5 + 1))
    assert OPEN["guard"](paths[1]).history().decision.tolist() == [5000, 4500, 4900]


def test_migration_keeps_every_row_and_adds_the_documented_checksums(sample):
    path = sample(1, "long")
    before = execute(path, "SELECT * FROM events")
    OPEN["long"](path).decide([0], 0)
    after = execute(path, "SELECT * FROM events")
    assert [row[:-1] for row in after[:-1]] == before
    text = ""
    for *row, checksum in after:
        text += json.dumps(row)
        assert checksum == zlib.crc32(text.encode())
    assert execute(path, "SELECT * FROM head") == [(302, checksum)]


def test_a_crash_at_any_point_of_the_migration_loses_nothing(sample, tmp_path, monkeypatch):
    path, connect, statements, wrecks = sample(1, "long"), sqlite3.connect, Counter(), []
    guard, original = OPEN["long"](path), path.read_bytes()

    def keep_what_a_crash_would_leave(statement):
        start = statement[:12]
        statements[start] += 1
        if statements[start] % 50 == 1:
            wrecks.append(tmp_path / f"wreck {len(wrecks)}.db")
            for file in tmp_path.glob(f"{path.name}*"):
                shutil.copy(file, f"{wrecks[-1]}{file.name.removeprefix(path.name)}")

    def watched(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA cache_size = 1")  # Half-done work then spills to the file.
        connection.set_trace_callback(keep_what_a_crash_would_leave)
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", watched)
        guard.decide([0], 0)
    assert sum(wreck.read_bytes() != original for wreck in wrecks) >= 5
    for wreck in wrecks:
        survivor = OPEN["long"](wreck)
        assert (version_of(wreck), survivor.history().decision.tolist()) == (1, LONG)
        assert survivor.decide([0], 0).value == 1000.5


def test_a_read_only_file_of_format_1_can_be_read(sample, monkeypatch):
    path, connect = sample(1, "long"), sqlite3.connect

    def read_only(address, **options):
        """Do as SQLite does with a write-protected file, which root could write to anyway."""
        return connect(address.partition("?")[0] + "?mode=ro", **options)

    monkeypatch.setattr(sqlite3, "connect", read_only)
    guard = OPEN["long"](path)
    with pytest.raises(OSError, match="readonly"):
        guard.decide([0], 0)
    assert guard.history().decision.tolist() == LONG


def test_a_handle_follows_a_migration_made_by_another(sample):
    path = sample(1, "guard")
    first, second = OPEN["guard"](path), OPEN["guard"](path)
    first.decide([0, 0], 9000)
    assert second.decide([0, 1], 0).value == 8900
    assert len(OPEN["guard"](path).history()) == len(first.history()) == 4


def test_a_migration_does_not_seal_in_damage_done_since_the_file_was_read(sample):
    path = sample(1, "guard")
    guard = OPEN["guard"](path)
    execute(path, "UPDATE events SET value = 1250 WHERE position = 2")
    guard.decide([0, 0], 0)
    with pytest.raises(sf.FormatError, match="event 2 does not match its checksum"):
        OPEN["guard"](path)


@pytest.mark.parametrize("proposed", [-0.0, 5e-324, 0.1 + 0.2, 2.0**53, -1.7e308])
def test_any_number_matches_its_checksum_on_reopening(proposed, tmp_path):
    def reopened():
        return sf.HindsightGuard([[0]], higher_is_better=False, ledger=tmp_path / "guard.db")

    for _ in range(2):
        reopened().decide(0, proposed)
    assert reopened().history().decision.tolist() == [proposed] * 2


def bits_in_use(data):
    """Yield every bit of each page's header, and one bit of each other byte that is not zero."""
    for offset, byte in enumerate(data):
        if offset < 112 or offset % 4096 < 12:
            yield from ((offset, bit) for bit in range(8))
        elif byte:
            yield offset, offset % 8


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["policy", "guard"])
def test_a_flipped_bit_is_refused_or_changes_nothing(kind, sample):
    path, refused = sample(2, kind), 0
    data, expected = path.read_bytes(), OPEN[kind](path).history()
    for offset, bit in bits_in_use(data):
        with path.open("r+b") as file:
            file.write(data[:offset] + bytes([data[offset] ^ 1 << bit]) + data[offset + 1 :])
        try:
            history = OPEN[kind](path).history()
        except sf.FormatError:
            refused += 1
        else:
            assert history.equals(expected), (offset, bit)
    assert refused > 1000


@pytest.mark.parametrize(
    ("version", "damage", "message"),
    [
        (2, "PRAGMA user_version = 3", "version 3.*Upgrade"),
        (2, "PRAGMA user_version = 1", "columns are not those of format 1"),
        (2, "PRAGMA user_version = 0", "no format version"),
        (1, "PRAGMA user_version = 2", "columns are not those of format 2"),
        (2, "PRAGMA application_id = 7", "not a subjfair ledger"),
        (2, "DELETE FROM events WHERE position = 2", "event 2 is missing"),
        (2, "DELETE FROM events WHERE position = 14", "event 13 is the last, but"),
        (2, "DELETE FROM events", "not its recorded end"),
        (2, "DELETE FROM head", "not its recorded end"),
        (2, "DROP TABLE head", "damaged"),
        (2, "UPDATE events SET value = 0.25 WHERE position = 13", "event 13 does not match"),
        (2, "UPDATE events SET outcome = 0 WHERE position = 14", "event 14 does not match"),
        (2, "UPDATE events SET checksum = NULL", "event 1 does not match"),
        (2, "UPDATE events SET setup = replace(setup, '100', '101')", "event 1 does not match"),
        (2, "UPDATE events SET context = x'30' WHERE position = 2", "event 2 cannot be read"),
        (
            2,
            "REPLACE INTO events SELECT 25 - position, recorded, kind, decision, context, value,"
            " proposed, outcome, witness, setup, checksum FROM events WHERE position IN (12, 13)",
            "event 12 does not match",
        ),
        (1, "DELETE FROM events WHERE position = 2", "event 2 is missing"),
        (1, "UPDATE events SET context = '9' WHERE position = 2", "event 2 makes no sense"),
        (1, "UPDATE events SET value = NULL WHERE position = 2", "event 2 makes no sense"),
        (1, "UPDATE events SET outcome = 5 WHERE position = 3", "event 3 makes no sense"),
        (1, "UPDATE events SET setup = '{' WHERE position = 1", "event 1 cannot be read"),
    ],
)
def test_a_damaged_or_newer_ledger_is_refused_and_left_alone(version, damage, message, sample):
    path = sample(version, "policy")
    execute(path, damage)
    damaged = path.read_bytes()
    with pytest.raises(sf.FormatError, match=message) as _held:
        OPEN["policy"](path)
    assert path.read_bytes() == damaged
    execute(path, "VACUUM")  # This needs every lock, and the error must not be holding one.


def test_damage_to_what_another_handle_wrote_stops_decisions(sample):
    path = sample(2, "guard")
    waiting = OPEN["guard"](path)
    OPEN["guard"](path).decide([0, 0], 5000.5)
    execute(path, "UPDATE events SET value = 1250.125 WHERE position = 4")
    for _ in range(2):
        with pytest.raises(sf.FormatError, match="event 4 does not match"):
            waiting.decide([0, 0], 0)
