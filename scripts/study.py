"""How often healthy detectors page, how soon broken ones do, and whether calibration holds.

Run: scripts/setup && .venv/bin/python scripts/study.py [--quick] [--data FOLDER]
It prints Markdown tables, and exits 1 if a figure misses its target.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet
from scipy.signal import lfilter
from scipy.stats import binom, norm

import farwatch

LIMIT, WINDOW, BUDGET = 0.01, 1000, 100_000
RULES = ("farwatch", "plain", "binomial")


def autoregressive(rng, correlation, shape):
    """Standard normal scores, stationary from the first. The last axis is time."""
    start = correlation * rng.normal(size=(*shape[:-1], 1))
    gain = np.sqrt(1 - correlation**2)
    return lfilter([gain], [1, -correlation], rng.normal(size=shape), zi=start)[0]


def on_and_off(rng, burst, shape):
    """Ready-made alarms in unbroken bursts of this mean length, on for 1% of the time."""
    pairs = int(3 * np.prod(shape) * LIMIT / burst) + 20
    means = [burst * (1 - LIMIT) / LIMIT, burst]
    lengths = rng.geometric(1 / np.array(means), (pairs, 2)).ravel()
    return np.repeat(np.arange(2 * pairs) % 2, lengths)[: np.prod(shape)].reshape(shape) * 10.0


def pages(badness, threshold, metric):
    """For each rule, the samples at which each stream paged. Errors are past the threshold.

    The plain rule pages when the rolling rate is past the limit, and the binomial rule when it is
    past it with 99.9% confidence. All three resolve alike.
    """
    critical = binom.ppf(0.999, WINDOW, LIMIT) / WINDOW
    constraints = [
        {"metric": metric, "name": "plain", "max": LIMIT, "false_alert_every": BUDGET},
        {"metric": metric, "name": "binomial", "max": critical, "min_samples": WINDOW},
    ]
    # The plain rule's twin never confirms, since a confirmed alert has no further `breached`.
    constraints += [constraints[0] | {"name": "farwatch"}]
    for never in constraints[:2]:
        never["false_alert_every"] = 10**15
    direction = "above" if metric == "far" else "at_most"
    monitor = {"threshold": threshold, "alarm_when": direction, "constraints": constraints}
    found = {rule: [] for rule in RULES}
    for scores in badness:
        engine = farwatch.Engine.from_config({"input": {"label": "y"}, "monitors": {"s": monitor}})
        alerts = engine.update_many({"s": scores, "y": np.full(len(scores), metric == "mar")})
        for rule in RULES:
            event = "confirmed" if rule == "farwatch" else "breached"
            own = [a["time"] for a in alerts if (a["constraint"], a["event"]) == (rule, event)]
            found[rule].append(np.array(own))
    return found


def false_pages(badness, threshold, metric):
    found = pages(badness, threshold, metric)
    return [sum(map(len, found[rule])) * BUDGET / np.size(badness) for rule in RULES]


def samples_to_page(rng, correlation, trials, metric):
    """The median, after a rise from 0.5% to 5% that comes at a random time."""
    rises = rng.integers(2000, 20_000, trials)
    series = [autoregressive(rng, correlation, (rise + 12_000,)) for rise in rises]
    for scores, rise in zip(series, rises, strict=True):
        scores[rise:] += norm.isf(0.005) - norm.isf(0.05)
    found = pages(series, norm.isf(0.005), metric)
    return [
        np.median(
            [
                min(t[t >= rise], default=np.inf) - rise + 1
                for t, rise in zip(found[rule], rises, strict=True)
            ]
        )
        for rule in RULES
    ]


def delays(scores, change, metric, limit, step, **monitor):
    """Samples from the change to each stream's page, with the default budget."""
    monitor |= {"alarm_when": "above" if metric == "far" else "at_most"}
    monitor |= {"constraints": [{"metric": metric, "max": limit}]}
    config = {"input": {"time": "t", "label": "y"}, "monitors": {"s*": monitor}}
    times = 1_700_000_000 + step * np.arange(scores.shape[1])
    table = {"t": times, "y": np.full(len(times), metric == "mar")}
    found = np.full(len(scores), 1e9)
    for alert in farwatch.Engine.from_config(config).update_many(
        table | {f"s{i}": own for i, own in enumerate(scores)}
    ):
        delay = (np.datetime64(alert["time"][:-1]).astype(int) - times[change]) // step + 1
        if alert["event"] == "confirmed" and delay > 0:
            found[int(alert["monitor"][1:])] = min(found[int(alert["monitor"][1:])], delay)
    return found


def samples_when_stuck(rng, correlation, limit, trials, metric):
    """The median, for a detector that has run at half its limit and is then always wrong."""
    scores = autoregressive(rng, correlation, (trials, 110_000))
    scores[:, 100_000:] += 20
    return np.median(delays(scores, 100_000, metric, limit, 1, threshold=norm.isf(limit / 2)))


def slowest_after_a_shift(rng, trials):
    scores = rng.normal(size=(trials, 72_000))
    scores[:, 66_000:] += 1.6
    return np.percentile(delays(scores, 66_000, "far", 0.02, 60, threshold=2.6, off_delay=2), 95)


def event_pages(rng, metric, cluster, factor, streams):
    """Each stream's pages in a year, in days. The true rate is the limit times this factor.

    Rows come every ten minutes. Activations come in clusters, as do the misses of a daily fault.
    """
    rows, is_of_faults = np.arange(365 * 144), metric == "missed_faults"
    labels = (rows % 144 < 2) & is_of_faults
    found = []
    for _ in range(streams):
        if is_of_faults:
            is_missed = (rng.random(365) < 0.1 * factor).repeat(cluster)[:365]
            scores = labels & ~is_missed[rows // 144]
        else:
            starts = np.flatnonzero(rng.random(len(rows)) < 2 * factor / cluster / 144)
            sizes = rng.geometric(1 / cluster, len(starts))
            onsets = [s + 2 * np.arange(n) for s, n in zip(starts, sizes, strict=True)]
            scores = np.isin(rows, np.concatenate(onsets))
        limit = {"metric": metric, "max": "10%" if is_of_faults else "2/day"}
        config = {"input": {"time": "t", "label": "y"}, "monitors": {"s": {"constraints": [limit]}}}
        engine = farwatch.Engine.from_config(config)
        alerts = engine.update_many({"t": 86_400 * 20_000 + 600 * rows, "y": labels, "s": scores})
        pages = [a["time"][:-1] for a in alerts if a["event"] == "confirmed"]
        found.append(np.array(pages, "datetime64[s]").astype(int) / 86_400 - 20_000)
    return found


def real_false_pages(folder, metric):
    table = pyarrow.parquet.read_table(folder / "tep/healthy-scores.parquet")
    totals = np.zeros(len(RULES), int)
    for column in table.drop_columns(["time", "fault"]).columns:
        scores = column.to_numpy()
        found = pages([scores], float(np.quantile(scores, 1 - LIMIT)), metric)
        totals += [len(found[rule][0]) for rule in RULES]
    return totals


def calibrated_rates(rng, correlation, trials, metric, independent=False):
    """The true error rate at each trial's threshold."""
    scores = autoregressive(rng, correlation, (trials, 20_000))
    table = {f"s{i}": own for i, own in enumerate(scores)} | {"y": np.full(20_000, metric == "mar")}
    config = {"input": {"label": "y"}, "monitors": {"s*": {}}}
    result = farwatch.calibrate(config, table, independent=independent, **{metric: LIMIT})
    thresholds = [monitor["threshold"] for monitor in result["monitors"]]
    return norm.sf(thresholds) if metric == "far" else norm.cdf(thresholds)


def undecided_share(rng, correlation, trials):
    """Of pairs of equal detectors. Each is deaf for whole clusters of faults, at random."""
    rows = np.arange(20_000)
    faulty = (rows % 2000 >= 1000) & (rows % 200 >= 180)
    is_deaf = (rng.random((2 * trials, 10)) < 0.3).repeat(2000, axis=1)
    scores = autoregressive(rng, correlation, (2 * trials, len(rows))) + 2.5 * (faulty & ~is_deaf)
    limits = [{"metric": "mar", "max": "10%"}, {"metric": "delay", "max": 5}]
    monitors = {name: {"threshold": norm.isf(LIMIT), "constraints": limits} for name in "ab"}
    config, table = {"input": {"time": "t", "label": "y"}, "monitors": monitors}, {"y": faulty}
    table["t"] = 1_700_000_000 + 60 * rows
    verdicts = [
        farwatch.compare(config, table | {"a": a, "b": b}, "a")["comparisons"][0]["verdict"]
        for a, b in scores.reshape(trials, 2, -1)
    ]
    return verdicts.count("undecided") / trials


def pages_in_a_day(rng, correlation, detectors):
    """From a cold start at 1 Hz, exactly at the limit, with the default budget of 365 days."""
    monitor = {"threshold": norm.isf(LIMIT), "constraints": [{"metric": "far", "max": LIMIT}]}
    engine = farwatch.Engine.from_config({"input": {"time": "t"}, "monitors": {"s*": monitor}})
    scores = autoregressive(rng, correlation, (detectors, 86_400))
    table = {f"s{i}": own for i, own in enumerate(scores)} | {
        "t": 1_700_000_000 + np.arange(86_400)
    }
    return sum(alert["event"] == "confirmed" for alert in engine.update_many(table))


def coverage(rng, correlation, trials, samples):
    """How often the report's 95% interval holds the true FAR, and its median width."""
    scores = autoregressive(rng, correlation, (trials, samples))
    engine = farwatch.Engine.from_config({"monitors": {"s*": {"threshold": norm.isf(LIMIT)}}})
    engine.update_many({f"s{i}": own for i, own in enumerate(scores)})
    low, high = np.array([stream["intervals"]["far"] for stream in engine.report()["streams"]]).T
    return np.mean((low <= LIMIT) & (high >= LIMIT)), np.median(high - low)


class Tables:
    def __init__(self):
        self.misses = []

    def start(self, title, *headings):
        print(f"\n| {title} | {' | '.join(headings)} |\n|{' --- |' * (len(headings) + 1)}")

    def row(self, name, cells, target="", is_met=True):
        print(
            f"| {name} | {' | '.join(cells)} | {target}{'' if is_met else ' MISSED'} |", flush=True
        )
        if not is_met:
            self.misses.append(name)


def study(quick=False, data=None, seed=2024):
    """Prints the tables, and returns the names of the rows that miss their targets."""
    rng, out = np.random.default_rng(seed), Tables()
    spare = np.random.default_rng([seed, 1])
    streams, trials = (30, 100) if quick else (300, 1000)
    shape, threshold = (streams, BUDGET), norm.isf(LIMIT)
    for metric in ("far", "mar"):
        name = metric.upper()
        out.start(f"{name}: false pages per 100,000 samples", *RULES, "Target")
        for correlation in (0, 0.5, 0.8, 0.95, 0.99, *([] if quick else [0.999])):
            rates = false_pages(autoregressive(rng, correlation, shape), threshold, metric)
            out.row(f"correlation {correlation}", [f"{r:.2f}" for r in rates], "1", rates[0] <= 1)
        for burst in (20, *([] if quick else [200])):
            rates = false_pages(on_and_off(rng, burst, shape), threshold, metric)
            out.row(f"0/1, bursts of {burst}", [f"{r:.2f}" for r in rates], "1", rates[0] <= 1)
        if not quick:
            mixed = (autoregressive(rng, 0.999, shape) + rng.normal(size=shape)) / np.sqrt(2)
            rates = false_pages(mixed, threshold, metric)
            out.row(
                "half correlation 0.999, half noise",
                [f"{r:.2f}" for r in rates],
                "1",
                rates[0] <= 1,
            )
        if data is not None:
            totals = real_false_pages(data, metric)
            out.row("ten real detectors, in all", map(str, totals), "6", totals[0] <= 6)

        out.start(f"{name}: median samples to page, 0.5% to 5%", *RULES, "Target")
        for correlation, most in ((0, 450), (0.5, None), (0.8, None), (0.95, 2300)):
            medians = samples_to_page(rng, correlation, trials, metric)
            cells = [f"{median:,.0f}" for median in medians]
            out.row(f"correlation {correlation}", cells, most or "", medians[0] <= (most or np.inf))

        title = f"{name}: median samples to page, from half the limit to always wrong"
        out.start(title, "Limit 1%", "Limit 5%", "Target")
        for correlation, most in ((0, 30), (0.9, 250), (0.99, 2000)):
            medians = [
                samples_when_stuck(spare, correlation, limit, streams, metric)
                for limit in (0.01, 0.05)
            ]
            cells = [f"{median:,.0f}" for median in medians]
            out.row(f"correlation {correlation}", cells, most, max(medians) <= most)

        out.start(f"{name}: calibrate on 20,000 samples", "Above 1%", "Median true rate", "Target")
        for correlation, independent in ((0, False), (0.9, False), (0.9, True)):
            rates = calibrated_rates(rng, correlation, 2 * trials, metric, independent)
            above, median = np.mean(rates > LIMIT), np.median(rates)
            has_target = correlation > 0 and not independent
            out.row(
                f"correlation {correlation}{', `--independent`' * independent}",
                [f"{above:.1%}", f"{median:.2%}"],
                "5%; 0.5%" * has_target,
                not has_target or (above <= 0.05 and median >= 0.005),
            )

    out.start("Events", "False pages a year", "Median days to page, at 5 times the limit", "Target")
    for name, metric, clusters in (
        ("2 false activations a day", "false_activations", (1, 3, 10)),
        ("10% of daily faults missed", "missed_faults", (1, 3)),
    ):
        for cluster in clusters:
            rate = np.mean(list(map(len, event_pages(spare, metric, cluster, 1, streams))))
            days = np.median(
                [min(d, default=365) for d in event_pages(spare, metric, cluster, 5, 30)]
            )
            out.row(
                f"{name}, in clusters of {cluster}", [f"{rate:.2f}", f"{days:.1f}"], "1", rate <= 1
            )

    out.start("FAR: samples to page, after a shift of 1.6", "95th percentile", "Target")
    slowest = slowest_after_a_shift(spare, streams)
    out.row("one a minute, limit 2%, `off_delay: 2`", [f"{slowest:,.0f}"], 600, slowest <= 600)

    if not quick:
        out.start("Default budget, first day at 1 Hz", "False pages of 1,000 detectors", "Budget")
        for correlation in (0, 0.95, 0.99, 0.999, 0.9999):
            count = sum(pages_in_a_day(rng, correlation, 200) for _ in range(5))
            out.row(f"correlation {correlation}", [str(count)], "2.7", count <= 2.7)

    out.start("95% interval of a FAR of 1%", "Holds it", "Median width", "Target")
    for correlation, samples in (
        (0, 1000),
        (0, 20_000),
        (0.9, 1000),
        (0.9, 20_000),
        (0.99, 20_000),
    ):
        held, width = coverage(rng, correlation, trials, samples)
        out.row(f"correlation {correlation}, {samples:,} samples", [f"{held:.1%}", f"{width:.2%}"])

    out.start("`compare` of two equal detectors", "Undecided", "Target")
    for correlation in (0,) if quick else (0, 0.9, 0.99):
        share = undecided_share(
            np.random.default_rng([seed, 2]), correlation, 200 if quick else trials
        )
        out.row(f"correlation {correlation}", [f"{share:.1%}"], "95%", share >= 0.95)
    return out.misses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument(
        "--data", type=Path, help="the folder that holds tep/healthy-scores.parquet"
    )
    parser.add_argument("--seed", type=int, default=2024)
    sys.exit(bool(study(**vars(parser.parse_args()))))
