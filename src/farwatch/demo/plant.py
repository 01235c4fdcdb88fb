"""A small simulated plant, for the demo. None of its numbers come from a real one."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

MINUTES = 14 * 24 * 60
START = np.datetime64("2024-03-04T00:00")
FAULTS = [
    # The name, its first minute and its length.
    ("leak", 2_900, 360),
    ("fouling", 7_700, 600),
    ("leak", 12_300, 300),
    ("stuck valve", 16_900, 240),
]

CONFIG = """\
# A simulated reactor with four detectors. Change anything, and replay it again.
input:
  time: time
faults:
  file: faults.csv          # when each fault was really present

defaults:
  threshold: 3              # a higher score is an alarm
  window: 1000              # rolling rates look at the last 1,000 normal, or faulty, samples
  constraints:
    - {metric: far, max: 2%}
    - {metric: mar, max: 20%, per: fault_window, grace: 15min}

monitors:
  residual:                 # a good one
  pca_t2:                   # drifts into false alarms in the second week
  pressure_model:           # blind to the stuck valve
  vibration:                # its sensor drops out for a day
"""


def files() -> dict[str, str]:
    """The demo's config, score log and fault log, by file name."""
    times = np.datetime_as_string(START + np.arange(MINUTES + 1), "s")
    scores = {
        name: np.char.mod("%.3f", values).astype(object) for name, values in _scores().items()
    }
    scores["vibration"][9_400:10_900] = "I/O Timeout"
    rows = zip(times, *scores.values(), strict=False)
    windows = [(times[start], times[start + length], name) for name, start, length in FAULTS]
    return {
        "plant.yaml": CONFIG,
        "scores.csv": "".join(",".join(row) + "\n" for row in [("time", *scores), *rows]),
        "faults.csv": "".join(
            ",".join(row) + "\n" for row in [("start", "end", "fault"), *windows]
        ),
    }


def _scores() -> dict[str, NDArray[np.float64]]:
    random = np.random.default_rng(7)

    def noise() -> NDArray[np.float64]:
        memory = 0.6 ** np.arange(30)
        return np.convolve(
            random.normal(size=MINUTES + 29), memory / np.hypot.reduce(memory), "valid"
        )

    def response(rise_minutes: int, blind_to: str = "") -> NDArray[np.float64]:
        effect = np.zeros(MINUTES)
        for name, start, length in FAULTS:
            size = -1.5 if name == blind_to else 6.0
            effect[start : start + length] = size * -np.expm1(
                -np.arange(1, length + 1) / rise_minutes
            )
        return effect

    drift = np.clip((np.arange(MINUTES) - 11_000) / 3_000, 0, 1.7)
    return {
        "residual": noise() + response(3),
        "pca_t2": noise() + response(10) + drift,
        "pressure_model": noise() + response(12, blind_to="stuck valve"),
        "vibration": noise() + response(6),
    }


LIVE_RATE = 4
"""Rows a second. Live times are counted in rows from the start, before which lies some history."""
LIVE_HISTORY = 15 * 60 * LIVE_RATE
LIVE_FAULTS = [("leak", -3000, 240), ("stuck valve", -1900, 200)]
LIVE_CONFIG = """\
input: {time: time}
faults: {settle: 10s}
daemon: {listen: "127.0.0.1:9470", retention: 1d}
defaults:
  threshold: 3
  stale_after: 20s
  constraints:
    - {metric: far, max: 2%}
    - {metric: mar, max: 20%, per: fault_window, grace: 4s}
monitors: {residual: , pca_t2: , pressure_model: , vibration: }
"""


def live_scores() -> Iterator[dict[str, float | str]]:
    """Soon after the start `pca_t2` drifts and `vibration` drops out, each for four minutes."""
    random, noise, effects = np.random.default_rng(7), np.zeros(4), np.zeros(4)
    for step in itertools.count(-LIVE_HISTORY):
        fault = next((f for f, start, length in LIVE_FAULTS if 0 <= step - start < length), None)
        sizes = np.array([6, 6, -1.5 if fault == "stuck valve" else 6, 6])
        effects = effects + (sizes - effects) / [3, 10, 12, 6] if fault else np.zeros(4)
        noise = 0.6 * noise + 0.8 * random.normal(size=4)
        names = "residual", "pca_t2", "pressure_model", "vibration"
        row: dict[str, Any] = dict(zip(names, (noise + effects).tolist(), strict=True))
        if step >= 0 and step % (600 * LIVE_RATE) < 240 * LIVE_RATE:
            row["pca_t2"] += 3
            row["vibration"] = "I/O Timeout"
        yield row
