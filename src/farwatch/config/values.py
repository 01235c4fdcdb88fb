"""The kinds of value that settings take, each parsed from text and described for editors."""

import codecs
import math
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Annotated, Any
from zoneinfo import available_timezones

from pydantic import BeforeValidator, PlainValidator, ValidationInfo, WithJsonSchema

from farwatch.core.specs import DAY, SECOND, Span
from farwatch.errors import FarwatchError, suggest

_NUMBER = r"[+-]?(?:\d{1,40}\.?\d{0,40}|\.\d{1,40})(?:[eE][+-]?\d{1,3})?"
_UNITS = {
    name: ticks
    for names, ticks in {
        "ms millisecond milliseconds": SECOND // 1000,
        "s sec secs second seconds": SECOND,
        "m min mins minute minutes": 60 * SECOND,
        "h H hr hrs hour hours": 3600 * SECOND,
        "d D day days": DAY,
        "w week weeks": 7 * DAY,
        "y year years": 365 * DAY,
    }.items()
    for name in names.split()
}
_PART = r"(\d{1,20}(?:\.\d{1,20})?) ?([a-zA-Z]+) ?"
MAX_SAMPLES = 10**15
MAX_DURATION = 10_000 * 365 * DAY


def text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("needs a value" if value is None else "takes a single value")
    return value


def _exact(value: str) -> Fraction | None:
    plain = value.strip().replace("_", "")
    return Fraction(plain) if re.fullmatch(_NUMBER, plain) else None


def _comma_hint(value: str) -> str:
    fixed = value.replace(",", ".")
    return f". Did you mean {fixed}?" if _exact(fixed.rstrip("% ")) is not None else ""


def number(value: object) -> float:
    """
    >>> number("1e-3"), number("-.inf")
    (0.001, -inf)
    """
    written = text(value)
    try:
        result = float(written.lower().replace(".inf", "inf"))
    except ValueError:
        result = math.nan
    if math.isnan(result):
        raise ValueError(f"{written!r} is not a number{_comma_hint(written)}")
    return result


def margin(value: object) -> float:
    if not 0 <= (result := number(value)) < math.inf:
        raise ValueError(f"{value} is not a margin of 0 or more")
    return result


def rate(value: object) -> Fraction:
    """
    >>> rate("1e-3") == rate("0.001") == rate("0.1%")
    True
    """
    written = text(value).strip()
    is_percent = written.endswith("%")
    exact = _exact(written.removesuffix("%"))
    if exact is None:
        raise ValueError(f"{written!r} is not a rate such as 0.01 or 1%{_comma_hint(written)}")
    share = exact / 100 if is_percent else exact
    if not 0 <= share <= 1:
        hint = f". Did you mean {written}%?" if 1 < exact <= 100 else ""
        raise ValueError(f"{written} is not a rate between 0 and 1{hint}")
    return share


def proper_rate(name: str, value: float | str) -> float:
    """An argument that lies strictly between 0 and 1, which may be written as in the config."""
    try:
        share = float(rate(value) if isinstance(value, str) else value)
    except ValueError as error:
        raise FarwatchError(f"{name}: {error}") from None
    if not 0 < share < 1:
        raise FarwatchError(f"{name} must lie between 0 and 1, and {share:g} does not")
    return share


def per_day(value: object) -> Fraction:
    """
    >>> per_day("1/h") == per_day("24 per day") == per_day("168/week") == per_day("8/8h") == 24
    True
    """
    written = text(value).strip()
    amount, _, unit = (part.strip() for part in written.replace(" per ", "/").partition("/"))
    exact = _exact(amount)
    if exact is None or exact < 0 or not (unit or exact == 0):
        raise ValueError(f"{written!r} is not a number in a time, such as 2/day, 1/h or 3/week")
    return exact and exact * DAY / _positive_duration(unit if unit[0].isdigit() else f"1{unit}")


def count(value: object, least: int = 1) -> int:
    exact = _exact(text(value))
    if exact is None or exact.denominator != 1 or not least <= exact <= MAX_SAMPLES:
        raise ValueError(f"{value!r} is not a whole number of samples from {least} to 1e15")
    return int(exact)


def duration(value: object) -> int:
    """
    >>> duration("1h30min") == duration("1.5 hours") == 5400 * SECOND
    True
    """
    written = text(value).strip()
    if not re.fullmatch(f"(?:{_PART}){{1,7}}", written):
        raise ValueError(f"{written!r} is not a duration such as 30s, 10min, 8h or 90d")
    ticks = Fraction(0)
    for amount, unit in re.findall(_PART, written):
        if unit not in _UNITS:
            raise ValueError(f"{unit!r} is not a unit of time. Use ms, s, min, h, d, w or y.")
        ticks += Fraction(amount) * _UNITS[unit]
    if ticks > MAX_DURATION:
        raise ValueError(f"{written} is longer than 10,000 years")
    return round(ticks)


def span(value: object, info: ValidationInfo, least: int = 0) -> Span:
    if _exact(text(value)) is not None:
        return Span(count(value, least))
    try:
        ticks = duration(value)
    except ValueError as error:
        raise ValueError(
            str(error).replace("not a duration", "not a count or a duration")
        ) from None
    if ticks < least:
        raise ValueError(f"{value} is too short")
    if info.context is not None and not info.context["has_time"]:
        raise ValueError(f"{value} needs a time column. Set input.time, or count in samples.")
    return Span(ticks, is_duration=True)


def _positive_span(value: object, info: ValidationInfo) -> Span:
    return span(value, info, least=1)


def _delay(value: object, info: ValidationInfo) -> Span:
    return span(value, info, least=_exact(text(value)) is not None)


def _positive_duration(value: object) -> int:
    if not (ticks := duration(value)):
        raise ValueError(f"{value} is too short")
    return ticks


def _zone(value: object) -> str:
    name = text(value)
    if name == "UTC" or re.fullmatch(r"[+-](0\d|1[0-4]):[0-5]\d", name):
        return name
    if name not in (zones := available_timezones()):
        hint = suggest(name, sorted(zones))
        raise ValueError(f"{name!r} is not a zone such as Europe/Berlin or +08:00. {hint}")
    return name


def _encoding(value: object) -> str:
    try:
        "".encode(text(value))
    except LookupError:
        raise ValueError(f"{value!r} is not an encoding such as utf-8, cp1252 or gbk") from None
    return codecs.lookup(text(value)).name


def _delimiter(value: object) -> str:
    written = text(value)
    character = {"tab": "\t", "\\t": "\t", "space": " ", "spaces": " "}.get(written, written)
    if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
        raise ValueError(f"{written!r} is not one ASCII character, `tab` or `spaces`")
    return character


def _time_format(value: object) -> str:
    named = ("epoch_s", "epoch_ms", "epoch_us", "epoch_ns", "excel", "number")
    if "%" not in (written := text(value)) and written not in named:
        problem = f'{written!r} is not a pattern such as "%d/%m/%Y %H:%M", or a known name.'
        raise ValueError(f"{problem} {suggest(written, named)}")
    return written


def as_list(value: object) -> list[object]:
    return ["" if v is None else v for v in value] if isinstance(value, list) else [value]


def _parsed(parse: Callable[..., Any], *types: str) -> tuple[Any, Any]:
    return PlainValidator(parse), WithJsonSchema({"type": list(types)})


_SCALAR = ("string", "number", "boolean")

Text = Annotated[str, *_parsed(text, *_SCALAR)]
Texts = Annotated[
    tuple[Text, ...], BeforeValidator(as_list), WithJsonSchema({"type": ["array", *_SCALAR]})
]
Number = Annotated[float, *_parsed(number, "number", "string")]
Numbers = Annotated[
    tuple[Number, ...], BeforeValidator(as_list), WithJsonSchema({"type": ["array", "number"]})
]
Margin = Annotated[float, *_parsed(margin, "number", "string")]
Count = Annotated[int, *_parsed(lambda value: count(value), "integer", "string")]
Rate = Annotated[Fraction, *_parsed(rate, "number", "string")]
Duration = Annotated[int, *_parsed(_positive_duration, "string")]
Pause = Annotated[
    int, *_parsed(lambda value: 0 if value == "0" else duration(value), "string", "integer")
]
Wait = Annotated[Span, *_parsed(lambda value, info: span(value, info), "integer", "string")]
Delay = Annotated[Span, *_parsed(_delay, "integer", "string")]
Length = Annotated[Span, *_parsed(_positive_span, "integer", "string")]
Zone = Annotated[str, *_parsed(_zone, "string")]
Encoding = Annotated[str, *_parsed(_encoding, "string")]
Delimiter = Annotated[str, *_parsed(_delimiter, "string")]
TimeFormat = Annotated[str, *_parsed(_time_format, "string")]
