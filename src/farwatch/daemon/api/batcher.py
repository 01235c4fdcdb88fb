"""Small requests that wait together are read together, since a row costs as much as fifty."""

import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import pydantic_core

from farwatch.daemon.state import DaemonState
from farwatch.daemon.worker import Worker
from farwatch.errors import FarwatchError

SMALL_BYTES = 4096
MOST_REQUESTS = 256

Reply = dict[str, int | str] | FarwatchError


@dataclass
class _Group:
    """Requests whose rows have the same keys."""

    bodies: list[bytes] = field(default_factory=list)
    rows: list[list[dict[str, Any]]] = field(default_factory=list)
    replies: Future[list[Reply]] = field(init=False)


class RequestBatcher:
    def __init__(self, worker: Worker) -> None:
        self._worker, self._lock = worker, threading.Lock()
        self._open: dict[tuple[str, ...], _Group] = {}

    def post(self, body: bytes, key: str | None) -> Future[Any]:
        if key is not None or not (rows := _plain_rows(body)):
            return self._worker.change(lambda state: state.intake.post(body, key=key))
        with self._lock:
            group = self._open.get(keys := tuple(rows[0]))
            # A round that fails may answer a group without having run it.
            if group is None or len(group.rows) == MOST_REQUESTS or group.replies.done():
                new = group = _Group()
                group.replies = self._worker.change(lambda state: self._store(state, keys, new))
                self._open[keys] = group
            place, reply = len(group.rows), Future[Any]()
            group.bodies.append(body)
            group.rows.append(rows)
        reply.set_running_or_notify_cancel()
        group.replies.add_done_callback(lambda replies: _answer(reply, replies, place))
        return reply

    def _store(
        self, state: DaemonState, keys: tuple[str, ...], group: _Group
    ) -> tuple[list[Reply], list[str]]:
        with self._lock:
            if self._open.get(keys) is group:
                del self._open[keys]
        if len(group.rows) > 1 and (
            units := state.intake.post_if_all_new([r for rows in group.rows for r in rows])
        ):
            return [{"accepted": len(rows), "repeated": 0} for rows in group.rows], units
        replies: list[Reply] = []
        units = []
        for body in group.bodies:
            try:
                reply, own = state.intake.post(body)
                replies.append(reply)
                units += own
            except FarwatchError as refusal:
                replies.append(refusal)
        return replies, units


def _plain_rows(body: bytes) -> list[dict[str, Any]] | None:
    try:
        found = pydantic_core.from_json(body) if len(body) <= SMALL_BYTES else None
    except ValueError:
        return None
    rows: list[Any] = found if isinstance(found, list) else [found]
    is_plain = all(isinstance(row, dict) and row.keys() == rows[0].keys() for row in rows)
    return rows if is_plain else None


def _answer(reply: Future[Any], replies: Future[list[Reply]], place: int) -> None:
    outcome = replies.exception() or replies.result()[place]
    if isinstance(outcome, BaseException):
        reply.set_exception(outcome)
    else:
        reply.set_result(outcome)
