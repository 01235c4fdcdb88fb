"""First-in, first-out queues of integers, one to a check, that share one array.

A queue is a chain of small pages whose last slot points at the next page. It takes only the room
that it needs, and never has to be copied.
"""

from typing import Any

import numpy as np

from farwatch.core.compiled import inlined
from farwatch.core.tables import NONE, PAGE, Check, Tables

LINK = PAGE - 1


@inlined
def push(t: Tables, check: Check, value: int) -> None:
    check.tail = _append(t, _tail(t, check), value)
    check.queued += 1


@inlined
def push_doubled(t: Tables, check: Check, values: Any, first: int, end: int) -> None:
    tail = _tail(t, check)
    for at in range(first, end):
        tail = _append(t, tail, values[at] << 1)
    check.tail = tail
    check.queued += end - first


@inlined
def _tail(t: Tables, check: Check) -> int:
    if check.head == NONE:
        check.head = check.tail = _take_page(t)
    return int(check.tail)


@inlined
def _append(t: Tables, tail: int, value: int) -> int:
    t.queue[np.uintp(tail)] = value
    if (tail + 1) & LINK != LINK:
        return tail + 1
    page = t.queue[np.uintp(tail + 1)] = _take_page(t)
    return page


@inlined
def drop_through(t: Tables, check: Check, last: int) -> int:
    """Drops values from the front while they are at most `last`, and counts the odd ones."""
    head, left, odd = check.head, check.queued, 0
    while left and t.queue[np.uintp(head)] <= last:
        odd += t.queue[np.uintp(head)] & 1
        head, left = _past(t, head), left - 1
    check.head, check.queued = head, left
    return odd


@inlined
def pop(t: Tables, check: Check) -> None:
    check.head, check.queued = _past(t, check.head), check.queued - 1


@inlined
def _past(t: Tables, head: int) -> int:
    """The next place. A page that has been read to its end is free again."""
    header, link = t.header[0], head + 1
    if link & LINK != LINK:
        return link
    page: int = t.queue[np.uintp(link)]
    t.queue[np.uintp(link)], header.free_page = header.free_page, link - LINK
    return page


@inlined
def item(t: Tables, check: Check, place: int) -> int:
    """The value with this many before it."""
    page, slot = check.head & ~LINK, (check.head & LINK) + place
    while slot >= LINK:
        page, slot = t.queue[np.uintp(page + LINK)], slot - LINK
    return int(t.queue[np.uintp(page + slot)])


@inlined
def _take_page(t: Tables) -> int:
    header = t.header[0]
    page: int = header.free_page
    if page == NONE:
        page = header.queue_used
        header.queue_used += PAGE
    else:
        header.free_page = t.queue[page + LINK]
    return page
