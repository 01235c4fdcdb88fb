"""Columns of scores.

A bad score is NaN. Its spare bits hold the code of its spelling, so that the spelling travels with
the row through sorting, resampling and the removal of repeats.
"""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from farwatch.errors import InputError
from farwatch.formats.chunk import Cell, Chunk
from farwatch.formats.inference import ColumnFormat, FormatInference
from farwatch.formats.names import Codebook, Distinct

_MARK = 0x7FFC_FA00_0000_0000
_CODE = 0xFFFF
MAX_SPELLINGS = 1000
_FLOAT = pa.float64()

_EXPONENT = r"([eE][+-]?\d+)?$"
_WITH_POINT = rf"^[+-]?(\d+\.?\d*|\.\d+|[1-9]\d{{0,2}}(,\d{{2,3}})*,\d{{3}}(\.\d*)?){_EXPONENT}"
_WITH_COMMA = rf"^[+-]?(\d+,?\d*|,\d+|[1-9]\d{{0,2}}(\.\d{{3}})+(,\d*)?){_EXPONENT}"
_FORMS = {".": _WITH_POINT, ",": _WITH_COMMA}
_LITERAL = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?")
_NUMBER_TYPES = {float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_}
_FIRST_CELLS = 30
_GROUP_SPACE = "[ '\u2019](\\d{3})"
_LEDGER_MINUS = r"^(?:\(([\d.,]+)\)|([\d.,]+)-)$"
_UNIT = (
    "[pnµμumcdhkKMGT]?(?:[VAWJNKgmsLlth]|Pa|Hz|bar[ag]?|Wh|VA|[Vv][Aa][Rr]|Nm|S|Ω|[Oo]hm|mol|i?B)"
    "|[°º] ?[CFK]?|℃|℉|deg ?[CF]?|[CF]|%(?:RH|H)?|‰|pp[mb]|psi[ag]?|rpm|RPM|U|dB[Am]?|min|sec|hr|d"
    "|ft|in|lbs?|gal|[gl]pm|cfm|mph|rad|atm|mmHg|inH2O|NTU|pH|lx"
)
NUMBER_AND_UNIT = (
    "^(?P<number>[-+\u2212]?[0-9][0-9.,' \u00a0\u202f]*?(?:[eE][-+]?[0-9]+)?)[ \u00a0\u202f]?"
    f"(?P<unit>(?:{_UNIT})[²³23]?(?:[/·](?:{_UNIT})[²³23]?){{0,2}})$"
)
WITH_UNIT = "(number with a unit)"
_WORDS = {"true": 1.0, "false": 0.0} | {
    sign + word: float(sign + word.replace("∞", "inf"))
    for sign in ("", "+", "-")
    for word in ("inf", "infinity", "∞", "nan")
}


class Spellings(Codebook):
    """The ways in which bad scores were written."""

    def __init__(self) -> None:
        super().__init__("spellings", MAX_SPELLINGS + 1)
        self.empty = self.bad_score("")

    def bad_score(self, spelling: str) -> np.float64:
        is_full = len(self.names) >= MAX_SPELLINGS and spelling not in self.codes
        code = self.code("(other)" if is_full else spelling[:80] or "(empty)")
        return np.int64(_MARK | code).view(np.float64)

    def count(self, scores: NDArray[np.float64]) -> dict[str, int]:
        bits = scores[np.isnan(scores)].view(np.int64)
        is_ours = (bits & ~_CODE == _MARK) & (bits & _CODE < len(self.names))
        codes = np.where(is_ours, bits & _CODE, -1)
        found, counts = np.unique(codes, return_counts=True)
        names = ["NaN" if code < 0 else self.names[code] for code in found]
        return dict(zip(names, counts.tolist(), strict=True))


def empty(size: int) -> NDArray[np.float64]:
    return np.full(size, _MARK).view(np.float64)


def is_empty(scores: NDArray[np.float64]) -> NDArray[np.bool_]:
    result: NDArray[np.bool_] = scores.view(np.int64) == _MARK
    return result


def decimal_inference(decimal: str | None) -> FormatInference:
    return FormatInference(".", 'Set input.decimal to "." or ",".', decimal)


def read_scores(
    chunk: Chunk, name: str, decimal: ColumnFormat, spellings: Spellings
) -> NDArray[np.float64]:
    column = chunk.columns[name]
    if column.type == _FLOAT:
        return _filled(column, spellings)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_temporal(column.type) or pa.types.is_nested(column.type):
        raise InputError(f"{Cell(name, chunk, 0)} is not a score: the column holds {column.type}")
    if pa.types.is_decimal(column.type):  # Arrow's direct cast can miss the nearest float
        column = column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_string(column.type):
        return _read_text(chunk, name, column, decimal, spellings)
    return _filled(column.cast(pa.float64(), safe=False), spellings)


def read_literal(cell: object, has_point: bool, spellings: Spellings) -> float | None:
    """What `read_scores` gives for a cell that has only one reading, or None for any other."""
    if cell is None or (type(cell) is str and not cell):
        return spellings.empty
    if type(cell) is str:
        literal = _LITERAL.fullmatch(cell)
        return float(cell) if literal and (has_point or not literal[1]) else None
    return float(cell) if type(cell) in _NUMBER_TYPES else None  # type: ignore[arg-type]


def _filled(numbers: pa.Array, spellings: Spellings) -> NDArray[np.float64]:
    scores: NDArray[np.float64] = numbers.to_numpy(zero_copy_only=False)
    if numbers.null_count:
        return np.where(_flags(numbers.is_null()), spellings.empty, scores)
    return scores


def _flags(mask: pa.Array) -> NDArray[np.bool_]:
    flags: NDArray[np.bool_] = mask.fill_null(False).to_numpy(zero_copy_only=False)
    return flags


def _read_text(
    chunk: Chunk, name: str, text: pa.Array, decimal: ColumnFormat, spellings: Spellings
) -> NDArray[np.float64]:
    """Casts the plainly written numbers at full speed, and looks closely at the other cells."""
    if decimal.answer is None:
        _settle_on_first_cells(chunk, name, text, decimal)
    mark = decimal.answer or ""
    with suppress(pa.ArrowInvalid):
        if mark == ".":
            return _filled(text.cast(pa.float64()), spellings)
    is_plain = pc.equal(pc.binary_length(pc.ascii_trim(text, f"0123456789+-eE{mark}")), 0)
    is_plain = pc.and_(is_plain, pc.not_equal(pc.ascii_rtrim(text, "+-eE.,"), ""))
    try:
        plain = pc.if_else(is_plain, text, None)
        scores = _filled(_with_point(plain, mark).cast(pa.float64()), spellings)
        others = np.flatnonzero(_flags(pc.invert(is_plain)))
    except pa.ArrowInvalid:
        scores, others = np.empty(len(text)), np.arange(len(text))
    if len(others):
        scores = np.array(scores)
        cells = Chunk({name: text}, chunk.place, chunk.delimiter).take(others)
        scores[others] = _read_closely(cells, name, decimal, spellings)
    return scores


def _settle_on_first_cells(chunk: Chunk, name: str, text: pa.Array, decimal: ColumnFormat) -> None:
    """They mostly decide, and a close look at every column of every file takes a millisecond."""
    for row, cell in enumerate(text[:_FIRST_CELLS].to_pylist()):
        marks = [m for m, form in _FORMS.items() if re.fullmatch(form, cell or "", re.ASCII)]
        if len(marks) == 1:
            decimal.settle(marks[0], Cell(name, chunk, row))
            return


def _with_point(text: pa.Array, mark: str) -> pa.Array:
    if mark != ",":
        return text
    validity, offsets, data = text.buffers()
    swapped = pa.py_buffer(data.to_pybytes().replace(b",", b"."))
    return pa.Array.from_buffers(
        text.type, len(text), [validity, offsets, swapped], -1, text.offset
    )


def _read_closely(
    chunk: Chunk, name: str, decimal: ColumnFormat, spellings: Spellings
) -> NDArray[np.float64]:
    written = pc.utf8_trim_whitespace(chunk.columns[name].fill_null(""))
    text = pc.utf8_ltrim(written, "'")
    if not pc.all(pc.string_is_ascii(text)).as_py():  # full-width digits, narrow spaces
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\u2212", "-")
    text = pc.replace_substring_regex(text, _GROUP_SPACE, r"\1")
    text = pc.replace_substring_regex(text, _LEDGER_MINUS, r"-\1\2")
    fits = {mark: _flags(pc.match_substring_regex(text, form)) for mark, form in _FORMS.items()}
    for mark, other in ((".", ","), (",", ".")):
        if (proof := fits[mark] & ~fits[other]).any():
            decimal.settle(mark, Cell(name, chunk, int(proof.argmax())))
    for mark in ",.":
        if (either := fits["."] & fits[","] & _flags(pc.match_substring(text, mark))).any():
            # Only files with semicolons are likely to mean fifteen hundred by 1.500.
            is_doubtful = mark == "," or chunk.delimiter == ";"
            decimal.assume(Cell(name, chunk, int(either.argmax())), is_doubtful)

    is_number = fits[decimal.reading]
    digits = pc.replace_substring(
        text.filter(is_number), "," if decimal.reading == "." else ".", ""
    )
    scores = np.empty(len(text))
    scores[is_number] = pc.replace_substring(digits, ",", ".").cast(pa.float64())
    others = written.filter(~is_number)
    words = Distinct(
        pc.if_else(pc.match_substring_regex(others, NUMBER_AND_UNIT), WITH_UNIT, others)
    )
    values = [
        _WORDS[w.lower()] if w.lower() in _WORDS else spellings.bad_score(w) for w in words.names
    ]
    scores[~is_number] = words.by_row(values, np.float64)
    return scores
