"""The same job through farwatch, Polars and river, with the answers checked.

The job: for each stream, rolling FAR over the last 1,000 normal samples and MAR over the last 1,000
faulty ones, the number of times that each crosses its limit, and the confusion matrix. farwatch
also keeps fault windows, evidence and gaps, and builds an alert for every crossing.
"""

import time
from collections import Counter, defaultdict
from itertools import product

import numpy as np
import polars as pl

import farwatch

WINDOW, THRESHOLD = 1000, 2.6
LIMITS = {"far": 0.01, "mar": 0.1}
MIN_SAMPLES = {"far": 300, "mar": 30}
RIVER_ROWS = 300_000


def plant(rows, streams, monitors=1):
    """Interleaved units at 1 Hz, each with a fault of 500 samples in every 5,000."""
    rng = np.random.default_rng(0)
    step, unit = np.divmod(np.arange(rows), streams)
    fault = ((step + 37 * unit) % 5000 >= 4500).astype(np.int8)
    times = (1_700_000_000 + step).astype("M8[s]").astype("M8[us]")
    scores = {f"s{i}": rng.normal(size=rows) + 4.2 * fault for i in range(monitors)}
    return {"time": times, "unit": unit.astype(np.int32), "fault": fault, **scores}


def score_columns(table):
    return [name for name in table if name.startswith("s")]


def config(streams, by_time=False):
    # A crossing is `breached` or `resolved` at once, as the peers have it.
    shared = {"keep_firing_for": 0, "false_alert_every": 10**15}
    constraints = [
        {"metric": name, "max": limit, "min_samples": MIN_SAMPLES[name], **shared}
        for name, limit in LIMITS.items()
    ]
    window = f"{WINDOW}s" if by_time else WINDOW
    return {
        "input": {"time": "time", "label": "fault"} | ({"unit": "unit"} if streams > 1 else {}),
        "monitors": {"s*": {"threshold": THRESHOLD, "window": window, "constraints": constraints}},
    }


def answer_of(report):
    counts = Counter(a["metric"] for a in report["alerts"] if a["event"] == "breached")
    fp, fn = (sum(m["total"][key] for m in report["monitors"]) for key in ("fp", "fn"))
    return {"far": (fp, counts["far"]), "mar": (fn, counts["mar"])}


def with_farwatch(table, streams, by_time):
    engine = farwatch.Engine.from_config(config(streams, by_time))
    started = time.perf_counter()
    engine.update_many(table)
    return time.perf_counter() - started, answer_of(engine.report())


def polars_answer(frame, columns, streams):
    """A rate can cross its limit only at an error, so only the errors' positions are kept."""
    queries = []
    at, key, index = pl.col("at").cast(pl.Int64), pl.col("key"), pl.col("index").cast(pl.Int64)
    for column, (faulty, name) in product(columns, enumerate(LIMITS)):
        error = pl.col(column) <= THRESHOLD if faulty else pl.col(column) > THRESHOLD
        own = frame.filter(pl.col("fault") == faulty).select(*["unit"] * (streams > 1), error=error)
        if streams > 1:
            own = own.group_by("unit").agg(at=pl.col("error").arg_true()).explode("at").drop_nulls()
        else:
            own = own.select(at=pl.col("error").arg_true(), unit=0)
        own = own.with_columns(key=pl.col("unit").cast(pl.Int64) * 2**32 + at)
        bounds = MIN_SAMPLES[name], WINDOW
        now = (index + 1 - key.search_sorted(key - WINDOW + 1)) / (at + 1).clip(*bounds)
        before = (index - key.search_sorted(key - WINDOW)) / at.clip(*bounds)
        crossed = (now > LIMITS[name]) & ~(before > LIMITS[name])
        queries.append(own.sort("key").with_row_index().select(pl.len(), crossed=crossed.sum()))
    rows = np.array([result.row(0) for result in pl.collect_all(queries)])
    return {name: tuple(rows[at::2].sum(axis=0).tolist()) for at, name in enumerate(LIMITS)}


def with_polars(table, streams):
    frame = pl.DataFrame(table).lazy()
    started = time.perf_counter()
    answer = polars_answer(frame, score_columns(table), streams)
    return time.perf_counter() - started, answer


def as_rows(table):
    columns = [values[:RIVER_ROWS].tolist() for values in table.values()]
    return [dict(zip(table, row, strict=True)) for row in zip(*columns, strict=True)]


def with_river(rows):
    from river import stats, utils

    windows = defaultdict(lambda: utils.Rolling(stats.Sum, window_size=WINDOW))
    firing, totals, names = defaultdict(bool), {name: [0, 0] for name in LIMITS}, list(LIMITS)
    seen = defaultdict(int)
    started = time.perf_counter()
    for row in rows:
        faulty = row["fault"] == 1
        key, name, error = (row["unit"], faulty), names[faulty], (row["s0"] > THRESHOLD) != faulty
        window = windows[key]
        window.update(error)
        seen[key] = samples = min(seen[key] + 1, WINDOW)
        in_breach = window.get() / max(samples, MIN_SAMPLES[name]) > LIMITS[name]
        totals[name][0] += error
        totals[name][1] += in_breach and not firing[key]
        firing[key] = in_breach
    return time.perf_counter() - started, {name: tuple(pair) for name, pair in totals.items()}


def row_by_row(rows, streams):
    engine = farwatch.Engine.from_config(config(streams))
    engine.update(rows[0])
    started = time.perf_counter()
    for row in rows[1:]:
        engine.update(row)
    return time.perf_counter() - started, answer_of(engine.report())


def best_of(times, run, *arguments):
    return min((run(*arguments) for _ in range(times)), key=lambda result: result[0])


def measure(rows=10_000_000):
    """Each job, with the million samples a second of farwatch and of each peer."""
    jobs = [
        ("1 stream", 1, 1, False),
        ("1,000 streams", 1000, 1, False),
        ("1 stream, duration windows", 1, 1, True),
        ("1,000 streams, duration windows", 1000, 1, True),
        ("200 monitors, wide table", 1, 200, False),
    ]
    one_at_a_time = []
    for title, streams, monitors, by_time in jobs:
        table = plant(rows // monitors, streams, monitors)
        seconds, answer = best_of(5, with_farwatch, table, streams, by_time)
        speeds = {"farwatch": rows / seconds / 1e6}
        if monitors == 1 and not by_time:
            peer_seconds, peer_answer = best_of(5, with_polars, table, streams)
            assert peer_answer == answer, (title, peer_answer, answer)
            speeds["Polars"] = rows / peer_seconds / 1e6
            some = as_rows(table)
            river_seconds, river_answer = best_of(3, with_river, some)
            single_seconds, single_answer = best_of(3, row_by_row, some, streams)
            assert river_answer == single_answer, (title, river_answer, single_answer)
            single = {
                "farwatch": len(some) / single_seconds / 1e6,
                "river": len(some) / river_seconds / 1e6,
            }
            one_at_a_time.append((f"`update`, {title}", single))
        yield f"`update_many`, {title}", speeds
    yield from one_at_a_time
