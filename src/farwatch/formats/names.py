"""Columns of names: units, labels, tags, qualities and modes."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from farwatch.core.truth import IGNORE, NO_FAULT, NO_LABEL
from farwatch.errors import InputError
from farwatch.formats import lookup

USUAL_NORMAL = ("0", "false", "no", "normal", "ok")

_BLANK = {"", "nan"}
# Single words such as `Bad` or `Shutdown` are left out, since they may well name a fault.
_STATUS = re.compile(
    r"#(n/a|nv|value!|ref!|name\?|num!|null!|div/0!)|n/a|na|<na>|null|nat|\[-\d+\].*"
    r"|bad[ _-]?(input|quality|data|total|value)|(i/o|scan|unit) timeout|comm fail(ure)?"
    r"|no (good )?(data|sample|result|value|lab data)|(calc|access) (failed|denied)|calc off"
    r"|pt created|scan off|intf shut|not connect(ed)?|out of serv(ice)?|arc off-line"
    r"|(inp ?outrange|(over|under) range)|unit down|invalid data|tag not found"
    r"|unavailable|unknown|undefined|not available|\?+"
)
# Three zeros after a comma may be a thousand.
_WHOLE_NUMBER = re.compile(r"[-+]?(\d+(,0{1,2}|,0{4,}|\.0*)|0,000|\d[.,]\d+[eE]\+\d{1,3})")
_NUMBER = re.compile(r"'?([-+\u2212]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d{1,3})?)")


def name_of(value: object) -> str:
    """One spelling for a value, however its file typed it.

    >>> [name_of(v) for v in (4, 4.0, " 4.00 ", "4,0", "4.", "010", "1.10", True, "TRUE", None)]
    ['4', '4', '4', '4', '4', '010', '1.10', 'true', 'true', '']
    """
    if value is None or value != value:
        return ""
    text = (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()
    if not text.isascii():
        # Macs split accents from their letters, and some keyboards type digits at full width.
        narrow = unicodedata.normalize("NFKC", text)
        text = narrow if narrow.isascii() else unicodedata.normalize("NFC", text)
    if _WHOLE_NUMBER.fullmatch(text):
        number = text.replace(",", ".")
        if "e" not in text.lower():
            return str(int(number.partition(".")[0]))
        if float(number).is_integer():
            return str(int(float(number)))
    return text.lower() if text.lower() in ("true", "false") else text


@lru_cache(maxsize=65_536)
def folded(name: str) -> str:
    """The same for names that differ only in letter case or spaces."""
    return "".join(unicodedata.normalize("NFKC", name).split()).casefold()


def natural_key(name: str) -> list[tuple[int, str]]:
    """Puts log2 before log10."""
    parts = re.split(r"([0-9]+)", name)
    return [(len(p.lstrip("0")), p.lstrip("0")) if i % 2 else (0, p) for i, p in enumerate(parts)]


def is_status(name: str) -> bool:
    return name.casefold() in _BLANK or _STATUS.fullmatch(name.casefold()) is not None


def unit_name(parts: Sequence[str]) -> str:
    """The values of a row's unit columns as one name. Different values never give the same name."""
    if len(parts) == 1:
        return parts[0]
    return "/".join(part.replace("\\", "\\\\").replace("/", "\\/") for part in parts)


def split_unit_name(name: str, count: int) -> list[str]:
    """The reverse of `unit_name`.

    >>> split_unit_name(unit_name(["a/b", "c"]), 2)
    ['a/b', 'c']
    """
    if count < 2:
        return [name] * count
    return [re.sub(r"\\(.)", r"\1", part) for part in re.findall(r"(?:\\.|[^/\\])+", name)]


class Distinct:
    """The names in a column, and a way to give each row a value by its name."""

    def __init__(self, column: pa.Array) -> None:
        dictionary = None
        if pa.types.is_dictionary(column.type):  # it may list values that no row has
            dictionary, column = column.dictionary, column.indices
        self._keys = lookup.small_integers(column)
        if self._keys is None:
            encoded = column.dictionary_encode("encode")
            values, self._keys = encoded.dictionary, encoded.indices.to_numpy()
            self._used = np.arange(len(values))
        else:
            self._used = lookup.used_keys(self._keys)
            values = pa.array(self._used).cast(column.type)
        values = values if dictionary is None else dictionary.take(values)
        self.names = [_cached_name(value) for value in values.to_pylist()]

    def by_row(self, values: Sequence[Any], dtype: DTypeLike = np.int32) -> NDArray[Any]:
        """From one value for each name."""
        assert self._keys is not None
        table = np.zeros(self._used[-1] + 1 if len(self._used) else 0, dtype)
        table[self._used] = values
        return lookup.take(table, self._keys)


def is_one_of(column: pa.Array, values: Iterable[str]) -> NDArray[np.bool_]:
    known, found = {name_of(value).casefold() for value in values}, Distinct(column)
    return found.by_row([name.casefold() in known for name in found.names], np.bool_)


_cached_name = lru_cache(maxsize=65_536, typed=True)(name_of)


class Codebook:
    """Gives each name a small integer, in the order met."""

    def __init__(self, what: str, limit: int) -> None:
        self.names: list[str] = []
        self.codes: dict[str, int] = {}
        self._refusal = f"there are more than {limit:,} {what}. Is the right column named?"
        self._limit = limit

    def code(self, name: str) -> int:
        if (code := self.codes.get(name)) is None:
            if len(self.names) == self._limit:
                raise InputError(self._refusal)
            code = self.codes[name] = len(self.names)
            self.names.append(name)
        return code

    def truncate(self, size: int) -> None:
        while len(self.names) > size:
            del self.codes[self.names.pop()]


def _number(label: str) -> float | None:
    found = _NUMBER.fullmatch(label)
    return float(found[1].replace(",", ".").replace("\u2212", "-")) if found else None


class FaultNames(Codebook):
    def __init__(self, normal: Iterable[str] | None, unlabelled: Iterable[str]) -> None:
        super().__init__("fault names", 100_000)
        self._normal = {name_of(n).casefold() for n in (USUAL_NORMAL if normal is None else normal)}
        self._unlabelled = {name_of(name).casefold() for name in unlabelled}
        if "" in self._normal:
            self._normal |= _BLANK
        self._normal_numbers = set(map(_number, self._normal)) - {None}

    def is_normal(self, label: str) -> bool:
        label = label.casefold()
        is_listed = bool({label, label.removesuffix(".")} & self._normal)
        return is_listed or _number(label) in self._normal_numbers

    def of_label(self, label: str) -> int:
        if self.is_normal(label):
            return NO_FAULT
        if label.casefold() in self._unlabelled or is_status(label):
            return NO_LABEL
        return self.of_fault(label)

    def of_fault(self, name: str) -> int:
        return IGNORE if name.casefold() == "ignore" else self.code(name)
