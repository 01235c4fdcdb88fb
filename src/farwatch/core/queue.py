"""First-in, first-out queues of integers, one to a check, that share one array.

A queue is a chain of small pages whose last slot points at the next page. It takes only the room
that it needs, and never has to be copied.
"""

from farwatch.core.compiled import Record, inlined
from farwatch.core.tables import NONE, PAGE, Tables

LINK = PAGE - 1


@inlined
def push(t: Tables, check: Record, value: int) -> None:
    if check.head == NONE:
        check.head = check.tail = _take_page(t)
    t.queue[check.tail] = value
    check.tail += 1
    check.queued += 1
    if check.tail & LINK == LINK:
        page = _take_page(t)
        t.queue[check.tail] = page
        check.tail = page


@inlined
def pop(t: Tables, check: Record) -> None:
    check.head += 1
    check.queued -= 1
    if check.head & LINK == LINK:
        header, link = t.header[0], check.head
        check.head = t.queue[link]
        t.queue[link] = header.free_page
        header.free_page = link - LINK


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
