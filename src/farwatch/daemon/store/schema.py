"""The database's tables, as the steps that lead from an empty file to today's format.

A step that has been released never changes. docs/formats.md says what the tables hold.
"""

import sqlite3
from collections.abc import Callable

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


def _create(connection: sqlite3.Connection) -> None:
    connection.executescript(_FORMAT_1)


STEPS: list[Callable[[sqlite3.Connection], None]] = [_create]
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
