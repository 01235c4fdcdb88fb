"""Sharing units out among tasks, so that each has as many rows and reads few files."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from farwatch.formats.files import Log

MOST_STREAMS = 20_000
"""In one task."""
_TASKS_PER_SLOT = 4


class Job(NamedTuple):
    units: frozenset[str]
    logs: list[Log]
    shared: frozenset[str]
    """The names of the logs that hold other units too."""


def plan(
    logs: Sequence[Log], rows: Sequence[Mapping[str, int]], slots: int, monitors: int
) -> list[Job]:
    """`rows` counts each log's rows by unit."""
    sizes, places = Counter[str](), defaultdict(list)
    for at, own in enumerate(rows):
        sizes.update(own)
        for unit in own:
            places[unit].append(at)
    units, total = sorted(sizes, key=lambda unit: (places[unit], unit)), sizes.total()
    most_units = max(MOST_STREAMS // max(monitors, 1), 1)

    def cut(tasks: int) -> list[tuple[list[str], list[int]]]:
        shares, done = defaultdict(list), 0
        for unit in units:
            shares[(2 * done + sizes[unit]) * tasks // (2 * total)].append(unit)
            done += sizes[unit]
        groups = [
            s[at : at + most_units] for s in shares.values() for at in range(0, len(s), most_units)
        ]
        return [(group, sorted({at for unit in group for at in places[unit]})) for group in groups]

    def rows_read(tasks: list[tuple[list[str], list[int]]]) -> int:
        return sum(lengths[at] for _, own in tasks for at in own)

    # Small tasks even out the load and lose less with a worker, unless they read the same files.
    lengths, few, many = (
        [sum(own.values()) for own in rows],
        cut(slots),
        cut(_TASKS_PER_SLOT * slots),
    )
    jobs = []
    for group, read in many if rows_read(many) <= 1.1 * rows_read(few) else few:
        mine = frozenset(group)
        shared = frozenset(logs[at].name for at in read if not mine.issuperset(rows[at]))
        jobs.append(Job(mine, [logs[at] for at in read], shared))
    return jobs
