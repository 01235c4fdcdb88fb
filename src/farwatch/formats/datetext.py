"""Dates and times as people write them, read in one compiled pass.

A value is split into numbers and words. The number before the first colon is the hour, and the
three fields before that are the date, in an order told by a four-digit year, a month's name or the
separator. `strptime` would need each spelling named, and takes a hundred times as long.
"""

import numba
import numpy as np
from numpy.typing import NDArray

from farwatch.core.compiled import entry_point
from farwatch.core.specs import DAY, SECOND

# What `parse` says of each value.
UNREADABLE = 1
HAS_OFFSET = 2
EITHER_ORDER = 4  # such as 03/04/2024
DAY_FIRST_ONLY = 8
MONTH_FIRST_ONLY = 16
SHORT_YEAR = 32  # such as 21/05/24, which might also start with its year


def _keys(words: str) -> NDArray[np.int64]:
    return np.array([int.from_bytes(word.encode()) for word in words.split()])


_MONTHS = _keys("jan feb mar apr may jun jul aug sep oct nov dec")
_WEEKDAYS = _keys("mon tue wed thu fri sat sun t")  # and ISO's T
_UTC = _keys("z utc gmt")
_AM, _PM = _keys("am pm")
_DAYS_IN_MONTH = np.array([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_COLON, _POINT, _COMMA, _PLUS, _MINUS, _SLASH, _SPACE, _TAB, _ZERO = b":.,+-/ \t0"
_Bytes = NDArray[np.uint8]

_helper = numba.extending.register_jitable(_nrt=False, forceinline=True, error_model="numpy")


@entry_point
def parse(
    data: _Bytes, offsets: NDArray[np.int32], day_first: bool
) -> tuple[NDArray[np.int64], NDArray[np.int8]]:
    """Ticks and flags for each value of an Arrow string array. With HAS_OFFSET, ticks are UTC."""
    ticks = np.zeros(len(offsets) - 1, np.int64)
    flags = np.zeros(len(ticks), np.int8)
    for row in range(len(ticks)):
        end = np.int64(offsets[row + 1])
        days, date_flags, at = _date(data, np.int64(offsets[row]), end, day_first)
        time_of_day, time_flags = _time_of_day(data, at, end)
        ticks[row], flags[row] = days * DAY + time_of_day, date_flags | time_flags
    return ticks, flags


@_helper  # type: ignore[untyped-decorator]
def _number(data: _Bytes, at: int, end: int) -> tuple[int, int]:
    value = 0
    while at < end and 0 <= data[at] - np.int64(_ZERO) <= 9:
        value, at = 10 * value + (data[at] & 15), at + 1
    return value, at


@_helper  # type: ignore[untyped-decorator]
def _word(data: _Bytes, at: int, end: int) -> tuple[int, int]:
    """The first three letters, in lower case, as a key. Zero if no letter is here."""
    key, start = 0, at
    while at < end and 97 <= data[at] | 32 <= 122:
        if at - start < 3:
            key = key << 8 | (data[at] & 127) | 32
        at += 1
    return key, at


@_helper  # type: ignore[untyped-decorator]
def _find(keys: NDArray[np.int64], key: int) -> int:
    for index in range(len(keys)):
        if keys[index] == key:
            return index
    return -1


@_helper  # type: ignore[untyped-decorator]
def _date(data: _Bytes, at: int, end: int, day_first: bool) -> tuple[int, int, int]:
    """Days since 1970, flags, and where the date ends."""
    a = b = c = a_digits = c_digits = fields = named_month = flags = 0
    is_dotted = False
    while at < end and fields + (named_month > 0) < 3:
        value, after = _number(data, at, end)
        if after - at == 8 and not fields:
            a, b, c, a_digits, fields = value // 10_000, value // 100 % 100, value % 100, 4, 3
        elif after > at:
            if after - at > 4 or (after < end and data[after] == _COLON):
                return 0, UNREADABLE, end
            if fields == 0:
                a, a_digits, is_dotted = value, after - at, after < end and data[after] == _POINT
            b, c, c_digits, fields = c, value, after - at, fields + 1
        else:
            key, after = _word(data, at, end)
            if key and _find(_WEEKDAYS, key) < 0:
                named_month = _find(_MONTHS, key) + 1
                if not named_month:
                    return 0, UNREADABLE, end
            elif not key:
                if data[at] not in (_POINT, _COMMA, _MINUS, _SLASH, _SPACE):
                    return 0, UNREADABLE, end
                after += 1
        at = after
    if fields + (named_month > 0) < 3:
        return 0, UNREADABLE, end

    if a_digits == 4:
        year, month, day = a, named_month or b, c
    else:
        if c_digits not in (2, 4):
            return 0, UNREADABLE, end
        year = c if c_digits == 4 else c + (2000 if c < 69 else 1900)
        if not (named_month or is_dotted or a == b):
            flags = DAY_FIRST_ONLY if a > 12 else MONTH_FIRST_ONLY if b > 12 else EITHER_ORDER
        is_month_first = flags == MONTH_FIRST_ONLY or (flags == EITHER_ORDER and not day_first)
        month, day = (a, b) if is_month_first else (named_month or b, a)
        if c_digits == 2 and not named_month:
            flags |= SHORT_YEAR
    is_leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    if not (year and 1 <= month <= 12):
        return 0, UNREADABLE, end
    if not 1 <= day <= _DAYS_IN_MONTH[month] + (is_leap and month == 2):
        return 0, UNREADABLE, end
    # With years that start in March, the leap day comes last.
    years, months = year - (month < 3), (month + 9) % 12
    leap_days = years // 4 - years // 100 + years // 400
    return 365 * years + leap_days + (153 * months + 2) // 5 + day - 719_469, flags, at


@_helper  # type: ignore[untyped-decorator]
def _time_of_day(data: _Bytes, at: int, end: int) -> tuple[int, int]:
    """Ticks since midnight, less any offset, and flags."""
    while at < end and (data[at] in (_SPACE, _COMMA, _POINT, _TAB) or data[at] | 32 == 116):
        at += 1
    if at == end:
        return 0, 0
    hour, after = _number(data, at, end)
    minute = second = fraction = flags = 0
    if after - at in (4, 6):
        time_kind = hour if after - at == 6 else hour * 100
        hour, minute, second = time_kind // 10_000, time_kind // 100 % 100, time_kind % 100
    elif 1 <= after - at <= 2 and after < end and data[after] == _COLON:
        at = after + 1
        minute, after = _number(data, at, end)
        if after - at == 2 and after < end and data[after] == _COLON:
            at = after + 1
            second, after = _number(data, at, end)
        if after - at != 2:
            return 0, UNREADABLE
    else:
        return 0, UNREADABLE
    at = after
    if at < end and data[at] in (_POINT, _COMMA):
        fraction, after = _number(data, at + 1, min(end, at + 7))
        fraction *= 10 ** (7 - (after - at))
        at = _number(data, after, end)[1]

    offset = 0
    while at < end:
        key, after = _word(data, at, end)
        if key in (_AM, _PM) and hour <= 12:
            hour = hour % 12 + 12 * (key == _PM)
        elif _find(_UTC, key) >= 0:
            flags = HAS_OFFSET
        elif data[at] in (_PLUS, _MINUS):
            size, after = _number(data, at + 1, end)
            if after - at != 5:
                if not 2 <= after - at <= 3:
                    return 0, UNREADABLE
                size *= 100
                if after < end and data[after] == _COLON:
                    minutes, after = _number(data, after + 1, min(end, after + 3))
                    size += minutes
            if size > 1800 or size % 100 > 59:
                return 0, UNREADABLE
            offset = (size // 100 * 60 + size % 100) * (60 if data[at] == _PLUS else -60)
            flags = HAS_OFFSET
        elif data[at] == _SPACE:
            after += 1
        else:
            return 0, UNREADABLE
        at = after
    seconds = (hour * 60 + minute) * 60 + second
    if minute > 59 or second > 60 or seconds > 86_400:
        return 0, UNREADABLE
    return (seconds - offset) * SECOND + fraction, flags
