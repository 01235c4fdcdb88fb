"""What `fit` learns."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.errors import FarwatchError
from farwatch.formats.times import TimeKind

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Model:
    type: str
    columns: list[str]
    left_out: dict[str, str]
    """Columns that the config named, with the reason for not using each."""
    settings: dict[str, str]
    rows: int
    incomplete_rows: int
    """Those that were left out, since they lack a sensor."""
    time_kind: TimeKind
    usual_step: int
    long_step: int
    """Between training rows, in ticks: the median, and the 99th percentile."""
    arrays: Arrays = field(repr=False)
    name: str = "the model"

    def shaped(self, **shapes: str) -> list[Any]:
        """These arrays, if their sizes agree. Compiled code does not check its indices.

        Each letter stands for one size, and `d` for the number of columns.
        """
        sizes = {"d": len(self.columns)}
        for name, letters in shapes.items():
            array = self.arrays.get(name)
            self.check(array is not None and array.dtype.kind in "fi")
            assert array is not None
            wanted = tuple(map(sizes.setdefault, letters, array.shape, strict=False))
            self.check(array.ndim == len(letters) and array.shape == wanted)
            self.check(bool(np.isfinite(array).all()))
        return [np.array(self.arrays[name], np.float64, order="C") for name in shapes]

    def check(self, is_sound: bool) -> None:
        if not is_sound:
            raise FarwatchError(f"{self.name} is damaged. Run `farwatch fit` again.")

    @property
    def digest(self) -> str:
        parts = [json.dumps(self.columns).encode(), *(a.tobytes() for a in self.arrays.values())]
        return hashlib.sha256(b"".join(parts)).hexdigest()[:16]
