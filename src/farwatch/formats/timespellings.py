"""Rarer spellings of times, rewritten into those that `datetext` reads."""

import zoneinfo
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from farwatch.core.specs import SECOND
from farwatch.errors import InputError
from farwatch.formats import zones
from farwatch.formats.chunk import Cell

_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?"
_REWRITES = {
    r"^(?i:L?DT#|')|(?i: Uhr| ?hrs?)$|\[[\w/+-]+\]$": "",  # IEC 61131, spreadsheets, Java
    r"([-+]\d\d:?\d\d) (\(.*\)|[A-Z]{3,5})$": r"\1",  # JavaScript, Go
    r" \(([A-Z]{2,5})\)$": r" \1",
    r"(?i)\b([ap])\. ?m\.?": r"\1m",
    r"(\d)(st|nd|rd|th)\b": r"\1",
    r" (@|at|-|um) (\d\d?:)": r" \2",
    r"(?i)\b(mär|mrz)[a-z]*": "mar",
    r"(?i)\bmai\b": "may",
    r"(?i)\bokt": "oct",
    r"(?i)\bdez": "dec",
    r"(上午|오전) ?(\d[\d:.]*)": r"\2 AM",
    r"(下午|오후) ?(\d[\d:.]*)": r"\2 PM",
    r"^(\d\d?\W?[A-Za-z]{3}\W?\d\d(?:\d\d)?):": r"\1 ",  # SAS, web servers
    r"^(\d{4}\W?\d\d\W?\d\d)[-_](\d)": r"\1 \2",  # Db2, file names
    r"(\d[ T]\d\d?)[-._](\d\d)[-._](\d\d)(\D|$)": r"\1:\2:\3\4",  # Oracle, Finland
    r"(\d:\d\d:\d\d):(\d{3})": r"\1.\2",
    rf"^(\D+ \d\d?) ({_TIME}(?: [A-Z]+| [-+]\d{{4}})?) (\d{{4}})$": r"\1 \3 \2",  # Unix
    rf"^({_TIME}),? (\d+\W\w+\W\d+)$": r"\2 \1",
}
_LETTERS = r"^(?P<time>.*\d(?: ?[AaPp][Mm])?) ?(?P<letters>[A-Z]{2,4}[TZK])$"
_GERMAN = {"MEZ": "CET", "MESZ": "CEST"}


def rewritten(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The times, and the letters of their zones where they have any."""
    text = pc.utf8_trim_whitespace(pc.utf8_normalize(text, "NFKC"))
    for pattern, replacement in _REWRITES.items():
        text = pc.replace_substring_regex(text, pattern, replacement)
    found = pc.extract_regex(text, _LETTERS)
    time, letters = (pc.struct_field(found, name) for name in ("time", "letters"))
    return pc.coalesce(time, text), letters


def offsets(
    letters: pa.Array, walls: zones.Ticks, zone: str, cell: Callable[[int], Cell]
) -> NDArray[np.int64]:
    """The ticks by which each row's letters are ahead of UTC. The plant's zone decides."""
    encoded = letters.fill_null("GMT").dictionary_encode()
    years = walls.astype("M8[us]").astype("M8[Y]").astype(np.int64) + 1970
    keys = encoded.indices.to_numpy().astype(np.int64) * 10_000 + years
    pairs, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    found: list[int] = []
    for pair, row in zip(pairs.tolist(), firsts.tolist(), strict=True):
        name, year = encoded.dictionary[pair // 10_000].as_py(), pair % 10_000
        name = _GERMAN.get(name, name)
        meanings = _meanings(zone, year).get(name) or {
            offset for other in _all_zones() for offset in _meanings(other, year).get(name, ())
        }
        if len(meanings) != 1:
            problem = "mean several zones" if meanings else "are no known zone"
            raise InputError(
                f"{cell(row)} has letters that {problem}. Set `timezone` to the one that is "
                "meant, such as America/Chicago."
            )
        found += meanings
    return np.array(found, np.int64)[which]


_all_zones = cache(zoneinfo.available_timezones)


@cache
def _meanings(zone: str, year: int) -> dict[str, set[int]]:
    found: dict[str, set[int]] = {}
    for month in (1, 7):
        with suppress(ValueError, OverflowError):
            moment = datetime(year, month, 15, tzinfo=zones.rules_of(zone))
            seconds = offset.total_seconds() if (offset := moment.utcoffset()) else 0
            found.setdefault(moment.tzname() or "", set()).add(round(seconds * SECOND))
    return found
