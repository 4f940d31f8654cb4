"""A person's uniform draw in a lottery: a keyed hash of their id, the same every time."""

import hashlib

import numpy as np
import pandas as pd

from subjfair.base.checks import called
from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, Seed
from subjfair.base.wording import counted
from subjfair.tables.column import MISSING, check_exact_ids, factorize

KEY_BYTES = 64


def key_from(seed: bytes) -> bytes:
    """Return the key of people's uniform draws that a seed of any length gives."""
    return hashlib.blake2b(seed, digest_size=KEY_BYTES).digest()


def seed_of(rng: Seed) -> bytes:
    """Return the bytes that stand for a seed."""
    # A whole-number seed is used as it is, so decisions outlast changes to NumPy's generators.
    if isinstance(rng, int | np.integer):
        return str(int(rng)).encode()
    return np.random.default_rng(rng).bytes(16)


def uniforms_of(ids: pd.Series, key: bytes) -> FloatArray:
    """Return a number from 0 to 1 for each id."""
    codes, labels = factorize(ids)
    if missing := np.array([label == MISSING for label in labels], dtype=bool)[codes].sum():
        where = called(ids.name, "ids")
        raise InputError(
            f"{where} is missing in {counted(missing, 'row')}, and every person needs an id."
        )
    if any(isinstance(each, bytes) for each in ids.iloc[:1]):
        raise InputError(
            f"{called(ids.name, 'ids')} holds bytes, and the same ids as text or as UUIDs would "
            "get other draws. Give them as text, such as str(uuid.UUID(bytes=id)) or id.decode()."
        )
    check_exact_ids(ids)
    keyed = hashlib.blake2b(key=key, digest_size=8)
    digests = bytearray()
    for label in labels:
        own = keyed.copy()  # quicker than keying it again
        own.update(str(label).encode())
        digests += own.digest()
    return (np.frombuffer(digests, dtype="<u8") >> 11)[codes] / 2.0**53
