"""Measures `residual` on real transformers, and what adapting costs. It takes the data's folder."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from farwatch import scorers
from farwatch.config import load_config
from farwatch.tuning.fitting import train
from farwatch.tuning.sensors import score_with
from farwatch.tuning.tennessee import threshold_for

STEP_ROWS, WITHIN_ROWS, SPACING = 24, 3, 211


def fitted(frame, **settings):
    """A function from a frame to its scores, and the threshold that `fit` prints."""
    config = load_config(
        {"input": {"time": "date"}, "scorers": {"s": {"type": "residual", **settings}}}
    )
    model = train(config, frame)[0]["s"]
    loaded = {"s": scorers.of_model(model)}
    return lambda rows: score_with(config, loaded, rows)["s.score"], model.arrays["start"][0]


def on_a_record(frame, **settings):
    """Fits on the first quarter, sets the threshold on the second, and judges the rest.

    Each part is scored from a cold start.
    """
    quarter = len(frame) // 4
    training, later = frame[:quarter], frame[2 * quarter :].reset_index(drop=True)
    score, start = fitted(training, **settings)
    threshold, healthy = threshold_for(score(frame[quarter : 2 * quarter]), 0.01), score(later)
    onsets, caught = np.arange(SPACING, len(later) - SPACING, SPACING), []
    is_stepped = np.isin(np.arange(len(later)), onsets[:, None] + np.arange(STEP_ROWS))
    for sensor in frame.columns.drop("date"):
        scores = score(
            later.assign(**{sensor: later[sensor] + 3 * training[sensor].std() * is_stepped})
        )
        rows = onsets[:, None] + np.arange(WITHIN_ROWS)
        caught.append(((scores > threshold) & ~(healthy > threshold))[rows].any(axis=1))
    return {
        "threshold": threshold,
        "far": np.mean(healthy > threshold),
        "caught": np.mean(caught),
        "start": start,
        "far_at_start": np.mean(healthy > start),
    }


def simulated(rows, seed):
    """Hourly rows of six sensors with two slow causes."""
    rng = np.random.default_rng(seed)
    causes = pd.DataFrame(rng.normal(size=(rows, 2))).ewm(alpha=0.2).mean().to_numpy() * 5
    mixed = causes @ np.random.default_rng(99).normal(size=(2, 6)) + rng.normal(0, 0.3, (rows, 6))
    frame = pd.DataFrame(mixed, columns=list("abcdef"))
    return frame.assign(date=pd.date_range("2024-01-01", periods=rows, freq="h"))


def price(adapt_over):
    """The days that a lasting step stays in alarm, and the quickest drift that is never seen.

    Both are of three standard deviations, in one sensor, at a threshold of 1.
    """
    training, later = simulated(2000, 0), simulated(40_000, 1)
    score, _ = fitted(training, adapt_over=adapt_over)
    days, size = np.arange(-200, len(later) - 200) / 24, 3 * training.c.std()

    def daily_alarms(shift):
        return (
            (score(later.assign(c=later.c + size * shift))[200:-8] > 1).reshape(-1, 24).mean(axis=1)
        )

    in_alarm = np.append(daily_alarms(days >= 0) > 0.5, False).argmin()
    lengths = (7, 14, 30, 60, 120, 240, 480, 960)
    unseen = (n for n in lengths if daily_alarms(np.clip(days / n, 0, 1))[: n + 7].max() <= 0.5)
    return in_alarm, next(unseen, None)


def main(data):
    print("| Record | Threshold | FAR | Caught | `fit`'s threshold | FAR there |")
    for name in ("ETTh1", "ETTh2"):
        r = on_a_record(pd.read_csv(data / f"ett/{name}.csv"))
        print(
            f"| {name} | {r['threshold']:.2f} | {r['far']:.1%} | {r['caught']:.0%} "
            f"| {r['start']:.2f} | {r['far_at_start']:.1%} |"
        )
    print("\n| `adapt_over` | A lasting step is in alarm for | A drift is not seen if it takes |")
    for adapt_over in ("3d", "7d", "30d", 0):
        days, drift = price(adapt_over)
        print(f"| `{adapt_over}` | {days} days | {f'{drift} days' if drift else 'it is seen'} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
