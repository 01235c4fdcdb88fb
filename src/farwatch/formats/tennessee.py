"""The Tennessee Eastman files of Braatz's group: 52 columns, no header, the truth in the name."""

import re
from pathlib import PurePath

import numpy as np
import pyarrow as pa

from farwatch.errors import InputError

SENSORS = [*(f"xmeas_{n}" for n in range(1, 42)), *(f"xmv_{n}" for n in range(1, 12))]
TEST_ONSET = 160
_NAME = re.compile(r"d(\d\d)(_te)?\.dat(\.gz|\.zst)?", re.IGNORECASE)


def is_run(name: str, first_block: bytes) -> bool:
    has_no_header = re.match(rb"\s*[-+.\deE]+[ \t]+[-+.\d]", first_block) is not None
    return has_no_header and _NAME.fullmatch(PurePath(name).name) is not None


def read(text: bytes, name: str) -> pa.Table:
    """Columns `run`, `sample` (from 1), `fault` and the `SENSORS`."""
    try:
        values = np.loadtxt(text.splitlines(), ndmin=2)
    except ValueError as error:
        raise InputError(f"{name}: not a Tennessee Eastman file: {error}") from None
    if len(SENSORS) not in values.shape:
        raise InputError(f"{name}: a Tennessee Eastman file has 52 columns, not {values.shape[1]}")
    if values.shape[1] != len(SENSORS):  # d00.dat is stored transposed
        values = values.T
    match = _NAME.fullmatch(PurePath(name).name)
    assert match is not None
    rows = np.arange(len(values))
    truth = {
        "run": [f"d{match[1]}{match[2] or ''}".lower()] * len(rows),
        "sample": rows + 1,
        "fault": np.where(rows >= (TEST_ONSET if match[2] else 0), int(match[1]), 0),
    }
    return pa.table(truth | dict(zip(SENSORS, values.T, strict=True)))
