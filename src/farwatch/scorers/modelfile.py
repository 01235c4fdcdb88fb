"""Model files: NumPy arrays and one JSON header in a zip file. Nothing in them is ever run."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from farwatch.config import Config
from farwatch.config.scorers import Scorer as Settings
from farwatch.core.specs import is_pattern, matches
from farwatch.errors import FarwatchError, StoredDataError
from farwatch.formats.names import folded
from farwatch.formats.times import TimeKind
from farwatch.formats.writing import replacing
from farwatch.scorers.model import Arrays, Model
from farwatch.storage import models
from farwatch.storage.checking import checked

MAX_BYTES = 1 << 30


def fitted_with(settings: Settings) -> dict[str, str]:
    return {key: str(getattr(settings, key)) for key in models.FITTED_WITH}


def write(path: Path, model: Model) -> None:
    header: models.Header = {
        # An earlier farwatch would read such a model, and pass over what makes it adapt.
        "format": 2 if "pace" in model.arrays else 1,
        "type": model.type,  # type: ignore[typeddict-item]
        "columns": model.columns,
        "left_out": model.left_out,
        "settings": model.settings,
        "rows": model.rows,
        "incomplete_rows": model.incomplete_rows,
        "clock": model.time_kind.stored,
        "usual_step": model.usual_step,
        "long_step": model.long_step,
    }
    arrays: dict[str, Any] = {"header": json.dumps(header), **model.arrays}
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
        version = int(header["format"])
    except OSError as error:
        raise FarwatchError(f"{path}: cannot read it: {error.strerror or error}") from None
    except (
        *(ValueError, TypeError, KeyError, AttributeError, EOFError, MemoryError),
        *(RuntimeError, zipfile.BadZipFile, zlib.error),
    ):
        raise FarwatchError(f"{path} is damaged, or not a model file of farwatch's") from None
    if version > models.FORMAT:
        raise FarwatchError(f"{path} has format {version}, from a newer farwatch than this one")
    try:
        return _model(checked(models.Header, header, f"{path} is damaged, and"), arrays, str(path))
    except StoredDataError as error:
        raise FarwatchError(str(error)) from None


def _model(header: models.Header, arrays: Arrays, name: str) -> Model:
    return Model(
        type=header["type"],
        columns=header["columns"],
        left_out=header["left_out"],
        settings=header["settings"],
        rows=header["rows"],
        incomplete_rows=header["incomplete_rows"],
        time_kind=TimeKind.from_stored(header["clock"]),
        usual_step=header["usual_step"],
        long_step=header["long_step"],
        arrays=arrays,
        name=name,
    )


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
