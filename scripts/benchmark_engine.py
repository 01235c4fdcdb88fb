"""The same job through farwatch, Polars, DuckDB and river, with the answers checked.

The job: for each stream, rolling FAR over the last 1,000 normal samples and MAR over the last 1,000
faulty ones, the number of times that each crosses its limit, and the confusion matrix. farwatch
also keeps fault windows, evidence and gaps, and builds an alert for every crossing.
"""

import time
from collections import Counter, defaultdict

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


def polars_answer(frame, columns, streams, by_time):
    def per_unit(expression):
        return expression.over("unit") if streams > 1 else expression

    queries = []
    for faulty, name in enumerate(LIMITS):
        own = frame.filter(pl.col("fault") == faulty).select(
            *["time"] * by_time,
            *["unit"] * (streams > 1),
            ((pl.col(columns) > THRESHOLD) != bool(faulty)).cast(pl.Int32),
        )
        if by_time:
            errors = pl.col(columns).rolling_sum_by("time", f"{WINDOW}s")
            samples = pl.col("one").rolling_sum_by("time", f"{WINDOW}s")
            own = own.with_columns(one=pl.repeat(1, pl.len(), dtype=pl.Int32))
        else:
            errors = pl.col(columns).rolling_sum(WINDOW, min_samples=1)
            samples = pl.int_range(1, pl.len() + 1).clip(upper_bound=WINDOW)
        own = own.with_columns(size=per_unit(samples.clip(lower_bound=MIN_SAMPLES[name])))
        in_breach = (errors / pl.col("size") > LIMITS[name]).cast(pl.Int8)
        crossings = (in_breach > in_breach.shift(fill_value=0)).sum()
        sums = pl.col(columns).sum(), crossings.name.suffix("x")
        queries.append(
            own.group_by("unit").agg(*sums).drop("unit").sum() if streams > 1 else own.select(*sums)
        )
    rows = [result.row(0) for result in pl.collect_all(queries)]
    return {
        name: (sum(row[: len(columns)]), sum(row[len(columns) :]))
        for name, row in zip(LIMITS, rows, strict=True)
    }


def with_polars(table, streams, by_time):
    frame = pl.DataFrame(table).lazy()
    started = time.perf_counter()
    answer = polars_answer(frame, score_columns(table), streams, by_time)
    return time.perf_counter() - started, answer


def with_duckdb(table, streams, by_time):
    import duckdb

    database, columns = duckdb.connect(), score_columns(table)
    database.register("source", pl.DataFrame(table).to_arrow())
    database.execute("create table log as from source")
    reach = f"range interval {WINDOW - 1} seconds" if by_time else f"rows {WINDOW - 1}"
    order = f"{'partition by unit' * (streams > 1)} order by time"
    started, answer = time.perf_counter(), {}
    for faulty, name in enumerate(LIMITS):
        error = {c: f"(({c} > {THRESHOLD}) != {bool(faulty)})::int" for c in columns}
        size = f"greatest(count(*) over w, {MIN_SAMPLES[name]})"
        rates = [
            f"{e} e{c}, (sum({e}) over w / {size} > {LIMITS[name]})::int b{c}"
            for c, e in error.items()
        ]
        steps = [f"e{c}, (b{c} > lag(b{c}, 1, 0) over w)::int x{c}" for c in columns]
        sums = [" + ".join(f"sum({kind}{c})" for c in columns) for kind in "ex"]
        answer[name] = database.execute(f"""
            with rates as (select unit, time, {", ".join(rates)} from log where fault = {faulty}
                           window w as ({order} {reach} preceding)),
                 steps as (select {", ".join(steps)} from rates window w as ({order}))
            select {", ".join(sums)} from steps""").fetchone()
    return time.perf_counter() - started, answer


def as_rows(table):
    columns = [values[:RIVER_ROWS].tolist() for values in table.values()]
    return [dict(zip(table, row, strict=True)) for row in zip(*columns, strict=True)]


def with_river(rows):
    from river import metrics, utils

    windows = defaultdict(lambda: utils.Rolling(metrics.ConfusionMatrix, window_size=WINDOW))
    firing, totals, names = defaultdict(bool), {name: [0, 0] for name in LIMITS}, list(LIMITS)
    started = time.perf_counter()
    for row in rows:
        faulty, alarm = row["fault"] == 1, row["s0"] > THRESHOLD
        key, name = (row["unit"], faulty), names[faulty]
        window = windows[key]
        window.update(faulty, alarm)
        matrix = window.obj
        errors = matrix[faulty][not faulty]
        in_breach = errors / max(matrix.n_samples, MIN_SAMPLES[name]) > LIMITS[name]
        totals[name][0] += alarm != faulty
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
        for name, repeats, peer in (("Polars", 5, with_polars), ("DuckDB", 1, with_duckdb)):
            peer_seconds, peer_answer = best_of(repeats, peer, table, streams, by_time)
            if by_time:  # farwatch also ends a breach whose errors age out between faults
                answer["mar"], peer_answer["mar"] = answer["mar"][:1], peer_answer["mar"][:1]
            assert peer_answer == answer, (title, name, peer_answer, answer)
            speeds[name] = rows / peer_seconds / 1e6
        if monitors == 1 and not by_time:
            some = as_rows(table)
            river_seconds, river_answer = best_of(3, with_river, some)
            single_seconds, single_answer = best_of(3, row_by_row, some, streams)
            assert river_answer == single_answer, (title, river_answer, single_answer)
            speeds["river"] = len(some) / river_seconds / 1e6
            single = {"farwatch": len(some) / single_seconds / 1e6, "river": speeds["river"]}
            one_at_a_time.append((f"`update`, {title}", single))
        yield f"`update_many`, {title}", speeds
    yield from one_at_a_time
