"""The database's tables, as the steps that lead from an empty file to today's format.

A step that has been released never changes. docs/formats.md says what the tables hold.
"""

import json
import sqlite3
from collections.abc import Callable
from typing import Any

from farwatch.core.specs import ALWAYS
from farwatch.formats.names import folded
from farwatch.storage.checking import Int, checked

_FORMAT_1 = """
create table settings (key text primary key, value text not null) without rowid;
-- What the small integers in samples stand for.
create table names (kind text, code integer, name text not null, primary key (kind, code));
create table units (id integer primary key, name text not null unique, state text not null);
create table chunks (
    id integer primary key, unit integer not null, first integer not null, last integer not null,
    arrived real not null, layout integer not null, is_loose integer not null, data blob not null
);
create index chunks_by_time on chunks (unit, last, first, arrived);
create index loose_chunks on chunks (unit, id) where is_loose;
create table snapshots (
    unit integer, through integer, rows integer not null, data blob not null,
    primary key (unit, through)
);
create table faults (
    id text primary key, fault text not null, start integer not null, end integer not null,
    unit text, origin text not null
);
create table audit (seq integer primary key, entry text not null);
-- The history of alerts, which is also the outbox: each sink keeps its place in it.
create table alerts (
    seq integer primary key autoincrement, id text not null unique, episode text not null,
    unit integer, time integer not null, is_news integer not null, alert text not null
);
create index alerts_by_episode on alerts (episode);
create table episodes (
    id text primary key, unit integer, derived text, since integer not null, last integer not null,
    state text not null
);
create index episodes_by_unit on episodes (unit, last);
create index firing_episodes on episodes (unit, derived) where state = 'firing';
create table idempotency (key text primary key, arrived real not null, reply text not null);
create index idempotency_by_age on idempotency (arrived);
create table set_aside (seq integer primary key, source text, problem text, line blob);
"""

_FORMAT_2 = """
alter table units add column folded text not null default '';
alter table units add column oldest integer not null default 0;
alter table units add column newest integer not null default 0;
alter table units add column arrived real not null default 0;
-- 'awake' has an engine, 'asleep' only its rows, and 'aged' not even those.
alter table units add column phase text not null default 'awake';
-- A unit that is not awake, and must be counted again from this time.
alter table units add column due_from integer;
create index units_by_phase on units (phase, arrived);
create index units_by_folded_name on units (folded);
create index units_by_newest on units (newest);
create index due_units on units (due_from) where due_from is not null;
create table readings (unit integer primary key, shape text not null, data blob not null);
create index readings_by_shape on readings (shape);
create table specs (digest text primary key, text text not null) without rowid;
create table changes (serial integer primary key, change text not null);
alter table faults add column logged real not null default 0;
alter table idempotency add column body text;
-- What it takes to read the lines again: the header, the lines, and how many messages they were.
alter table set_aside add column head blob not null default x'';
alter table set_aside add column lines blob not null default x'';
alter table set_aside add column count integer not null default 1;
create index set_aside_by_source on set_aside (source, seq);
"""


def _create(connection: sqlite3.Connection) -> None:
    connection.executescript(_FORMAT_1)


def _add_history_and_retirement(connection: sqlite3.Connection) -> None:
    connection.executescript(_FORMAT_2)
    for id_, name, text in connection.execute("select id, name, state from units").fetchall():
        state = checked(dict[str, Any], text, what := f"the stored unit {name!r}")
        times = checked(list[Int], state.get("newest_times"), what)
        first, arrived = connection.execute(
            "select min(first), max(arrived) from chunks where unit = ?", [id_]
        ).fetchone()
        newest = max(times, default=ALWAYS)
        state |= {"trusted": newest, "waits": {}, "turns": [], "last_turn": 0, "last_change": 0}
        # Its alerts may be from other settings than its counts, and that is no news.
        state |= {"quiet": True, "is_retired": False}
        oldest = first if first is not None and state.get("base") == ALWAYS else ALWAYS
        connection.execute(
            "update units set (state, folded, oldest, newest, arrived) = (?, ?, ?, ?, ?)"
            " where id = ?",
            [json.dumps(state), folded(name), oldest, newest, arrived or 0, id_],
        )


STEPS: list[Callable[[sqlite3.Connection], None]] = [_create, _add_history_and_retirement]
"""The step at index N turns format N into format N + 1."""


def format_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("pragma user_version").fetchone()[0])


def migrate(connection: sqlite3.Connection) -> None:
    """Each step is one transaction, so a kill leaves a whole database of some format."""
    for done in range(format_of(connection), len(STEPS)):
        connection.execute("begin")
        STEPS[done](connection)
        connection.execute(f"pragma user_version = {done + 1}")
        connection.execute("commit")
