"""Model files: NumPy arrays and one JSON header in a zip file. Nothing in them is ever run."""

import hashlib
import json
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from farwatch.config import Config
from farwatch.config.scorers import Scorer as Settings
from farwatch.core.specs import is_pattern, matches
from farwatch.errors import FarwatchError
from farwatch.formats.names import folded
from farwatch.formats.writing import replacing
from farwatch.scorers.base import Arrays

FORMAT = 1
MAX_BYTES = 1 << 30
_FITTED_WITH = ("components", "lags", "confidence", "gaussians")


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
    clock: str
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


def fitted_with(settings: Settings) -> dict[str, str]:
    return {key: str(getattr(settings, key)) for key in _FITTED_WITH}


def write(path: Path, model: Model) -> None:
    header = {k: v for k, v in vars(model).items() if k not in ("arrays", "name")}
    arrays: dict[str, Any] = {"header": json.dumps({"format": FORMAT, **header}), **model.arrays}
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def read(config: Config, name: str) -> Model:
    """The scorer's model, if it is the one that the config describes."""
    path, settings = config.model_file(name), config.scorers[name]
    if not path.is_file():
        raise FarwatchError(
            f"scorer {name!r} has no model file {path}. Run `farwatch fit -c CONFIG LOG` first."
        )
    model = open_model(path)
    if difference := _difference(model, settings):
        raise FarwatchError(f"{path} was fitted {difference}. Run `farwatch fit` again.")
    return model


def open_model(path: Path) -> Model:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        header = json.loads(arrays.pop("header").item())
        version = int(header.pop("format"))
        if version <= FORMAT:
            return Model(**header, arrays=arrays, name=str(path))
    except OSError as error:
        raise FarwatchError(f"{path}: cannot read it: {error.strerror or error}") from None
    except (
        *(ValueError, TypeError, KeyError, AttributeError, EOFError, MemoryError),
        *(RuntimeError, zipfile.BadZipFile, zlib.error),
    ):
        raise FarwatchError(f"{path} is damaged, or not a model file of farwatch's") from None
    raise FarwatchError(f"{path} has format {version}, from a newer farwatch than this one")


def _difference(model: Model, settings: Settings) -> str | None:
    if model.type != settings.type:
        return f"as {model.type}, not {settings.type}"
    for key, value in fitted_with(settings).items():
        if key in settings.model_fields_set and model.settings.get(key) != value:
            return f"with other `{key}` than the config's"

    def covers(entry: str, column: str) -> bool:
        return matches(column, entry) if is_pattern(entry) else folded(entry) == folded(column)

    for column in model.columns:
        if not any(covers(entry, column) for entry in settings.columns):
            return f"on {column!r}, which `columns` does not name"
    for entry in settings.columns:
        if not any(covers(entry, column) for column in (*model.columns, *model.left_out)):
            return f"without {entry!r}"
    return None
