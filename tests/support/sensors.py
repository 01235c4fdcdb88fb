"""A simulated plant of six sensors, and a scorer of each kind for it."""

import numpy as np
import pandas as pd
from scipy import signal

START = 1_700_000_000
SENSORS = [f"x{at}" for at in range(6)]
HST = ["preprocessing.MinMaxScaler", {"anomaly.HalfSpaceTrees": {"n_trees": 3, "window_size": 20}}]
KINDS = {
    "pca": {"type": "pca", "components": 2},
    "dpca": {"type": "pca", "lags": 2, "components": 4},
    "cva": {"type": "cva"},
    "residual": {"type": "residual"},
    "likelihood_ratio": {"type": "likelihood_ratio"},
    "dbscan_logistic": {"type": "dbscan_logistic"},
    "river": {"type": "river", "pipeline": HST, "warm_up": 25},
}


def plant(rows, seed=0, fault=slice(0), unit="a"):
    """Two slow causes behind six sensors. In the fault, x2 reads high."""
    random = np.random.default_rng(seed)
    causes = signal.lfilter([1], [1, -0.8], random.normal(size=(rows, 2)), axis=0)
    mixing = np.random.default_rng(99).normal(size=(2, len(SENSORS)))
    frame = pd.DataFrame(causes @ mixing + random.normal(0, 0.3, (rows, 6)), columns=SENSORS)
    frame = frame.round(4).assign(t=START + 60 * np.arange(rows), u=unit, y=0)
    frame.iloc[fault, 2] += 4
    frame.iloc[fault, -1] = 1
    return frame


def records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
