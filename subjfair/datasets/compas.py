"""ProPublica's COMPAS table."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from subjfair.base.atomic import atomic_path
from subjfair.base.checks import check_columns
from subjfair.base.errors import InputError

_ORIGINAL = "compas-scores-two-years.csv"
_URL = (
    "https://raw.githubusercontent.com/propublica/compas-analysis/"
    f"bafff5da3f2e45eca6c2d5055faad269defd135a/{_ORIGINAL}"
)
_SHA256 = "c451db85908b2f7fef1d83203bedf6b71ecda0d5af468d82ae62178f91d0cc7d"
_COLUMNS = [
    "sex",
    "race",
    "age",
    "age_cat",
    "juv_fel_count",
    "juv_misd_count",
    "juv_other_count",
    "priors_count",
    "c_charge_degree",
    "decile_score",
    "score_text",
    "two_year_recid",
]


def load_compas() -> pd.DataFrame:
    """Load ProPublica's table of 7,214 defendants in Broward County, Florida.

    The table is ``compas.csv`` in the folder that the environment variable ``SUBJFAIR_DATA``
    names. If there is no such file, the public original is downloaded once and checked against
    its SHA-256. Names, dates and case numbers are neither returned nor kept in the cache.

    Returns
    -------
    pandas.DataFrame
        Twelve columns: the groups ``sex`` and ``race``; the features ``age``, ``age_cat``,
        ``juv_fel_count``, ``juv_misd_count``, ``juv_other_count``, ``priors_count`` and
        ``c_charge_degree``; COMPAS's ``decile_score`` and ``score_text``; and the outcome
        ``two_year_recid``, which is 1 for a new arrest within two years.

    Raises
    ------
    InputError
        If there is no local copy and the download fails. The message says what to do.

    References
    ----------
    Angwin, Larson, Mattu and Kirchner (2016). Machine Bias. ProPublica.

    Examples
    --------
    >>> import subjfair as sf
    >>> sf.datasets.load_compas().shape  # doctest: +SKIP
    (7214, 12)
    """
    folder = os.environ.get("SUBJFAIR_DATA")
    if folder and (local := Path(folder).expanduser() / "compas.csv").is_file():
        return _read(local)

    import pooch

    cached = pooch.os_cache("subjfair") / f"compas-{_SHA256[:12]}.csv"
    if not cached.is_file():
        # The original names people, so it lasts only as long as this folder.
        with TemporaryDirectory() as scratch:
            try:
                table = _read(pooch.retrieve(_URL, f"sha256:{_SHA256}", _ORIGINAL, scratch))
            except (OSError, ValueError) as error:
                cause = "failed" if isinstance(error, OSError) else "had the wrong checksum"
                looked = f"{folder} has no compas.csv" if folder else "SUBJFAIR_DATA is not set"
                raise InputError(
                    f"Cannot load COMPAS: {looked}, and the download {cause}. Save {_URL} as "
                    "compas.csv, and set the environment variable SUBJFAIR_DATA to its folder."
                ) from error
        cached.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(cached, "table") as temporary:
            table.to_csv(temporary, index=False)
    return _read(cached)


def _read(path: Path) -> pd.DataFrame:
    # The original has two names twice. pandas renames the repeats, so the first ones are kept.
    try:
        table = pd.read_csv(path)
        check_columns(_COLUMNS, table.columns)
    except ValueError as error:
        raise InputError(f"{path} is not the COMPAS table. {error}") from None
    return table[_COLUMNS]
