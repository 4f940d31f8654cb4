"""A table that is read in batches is the table that is read whole, with its notes and refusals."""

import errno
import io
import warnings

import numpy as np
import pandas as pd
import pytest

import subjfair as sf
from subjfair.cli.files import FileOptions
from subjfair.tables.files import delimited, streaming

N = 900
_RNG = np.random.default_rng(0)
COLUMNS = {
    "whole": [str(number) for number in _RNG.permutation(N)],
    "fractions": [f"{number:.6f}" for number in _RNG.random(N)],
    "thousands": [f"{1 + at % 9}.{at:03}" for at in range(N)],
    "labels": [*_RNG.choice(["f", "m"], N // 3), *_RNG.choice(["F", "M"], N - N // 3)],
    "answers": [*_RNG.choice(["1", "0"], N - 9), *["yes"] * 9],
    "ids": [f"person {at}" for at in range(N)],
}
LATE = ["", '"NA"', "0.5", "007", "9" * 20, "-999", "1e999", "1.2E+17", "Exempt", "Y"]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 5000)
    monkeypatch.setattr(streaming, "_BATCH_ROWS", 400)
    monkeypatch.setattr(streaming, "_IN_MEMORY", 1000)


def outcome(read):
    with warnings.catch_warnings(record=True, action="always") as notes:
        try:
            return read(), [str(note.message) for note in notes]
        except sf.InputError as error:
            return None, str(error)


def check_same(path, file=None, **wanted):
    file = file or FileOptions()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streaming, "_BATCH_ROWS", 2 * N)
        whole, said = outcome(lambda: file.read(path, **wanted))
    held, said_when_held = outcome(lambda: file.read(path, **wanted))
    batches, said_in_batches = outcome(lambda: list(file.stream(path, **wanted)))
    assert said_in_batches == said_when_held == said
    if whole is not None:
        pd.testing.assert_frame_equal(held, whole, check_exact=True)
        assert len(batches) > 1
        assert all(batch.dtypes.equals(whole.dtypes) for batch in batches)
        pd.testing.assert_frame_equal(pd.concat(batches), whole, check_exact=True)


def write(path, cells):
    separator = ";" if cells[0] == COLUMNS["thousands"][0] else ","
    path.write_text(f"x{separator}y\n" + "".join(f"{cell}{separator}a\n" for cell in cells))
    return path


@pytest.mark.slow
@pytest.mark.parametrize("late", LATE)
@pytest.mark.parametrize("column", COLUMNS)
def test_one_late_cell_has_the_same_effect(column, late, tmp_path):
    cells = COLUMNS[column]
    path = write(tmp_path / "a.csv", [*cells[:750], late, *cells[750:]])
    wanted = {"text": ["x"]} if column == "ids" else {}
    check_same(path, FileOptions(missing=["-999"]), columns=["x"], **wanted)


@pytest.mark.parametrize("role", ["columns", "text", "labels", "codes"])
def test_numbers_are_read_in_their_role(role, tmp_path):
    path = write(tmp_path / "a.csv", [*COLUMNS["whole"], "V45" if role == "codes" else "NA"])
    check_same(path, **{"columns": ["x"], role: ["x"]})


def test_a_folder_of_parquet_files_with_an_index(tmp_path):
    table = pd.DataFrame(COLUMNS).set_index("ids")
    table[:500].to_parquet(tmp_path / "1.parquet")
    table[500:].iloc[:, ::-1].to_parquet(tmp_path / "2.parquet")
    check_same(tmp_path)


def test_a_fault_in_the_last_row_is_refused_before_the_first_batch(tmp_path):
    path = write(tmp_path / "a.csv", [*COLUMNS["fractions"], "1,2"])
    with pytest.raises(sf.InputError, match="row 902 has 3"):
        next(FileOptions().stream(path))


@pytest.mark.parametrize(("column", "text"), [("fractions", []), ("ids", ["x"])])
def test_distinct_numbers_and_ids_are_not_held(column, text, tmp_path, monkeypatch):
    held = []
    read_column = streaming.read_column
    monkeypatch.setattr(
        streaming, "read_column", lambda *given: held.append(len(given[0])) or read_column(*given)
    )
    path = write(tmp_path / "a.csv", COLUMNS[column])
    assert sum(map(len, FileOptions().stream(path, columns=["x"], text=text))) == N
    assert max(held) < N / 2


def test_a_full_temporary_folder_is_named(tmp_path, monkeypatch):
    class Full(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(streaming, "SpooledTemporaryFile", lambda _: Full())
    with pytest.raises(sf.InputError, match="TMPDIR"):
        next(FileOptions().stream(write(tmp_path / "a.csv", COLUMNS["whole"])))
