"""`roc` beside scikit-learn's `roc_curve` and `roc_auc_score`, on the same scores in memory."""

import time

from benchmark_engine import plant
from sklearn.metrics import roc_auc_score, roc_curve

import farwatch


def measure(rows=10_000_000):
    """Our seconds, and theirs."""
    table, config = plant(rows, 1), {"input": {"label": "fault"}, "monitors": {"s0": {}}}
    farwatch.roc(config, plant(400_000, 1))
    started = time.perf_counter()
    (ours,) = farwatch.roc(config, table)["monitors"]
    middle = time.perf_counter()
    roc_curve(table["fault"], table["s0"])
    auc = roc_auc_score(table["fault"], table["s0"])
    assert abs(auc - ours["auc"]) < 1e-9
    return middle - started, time.perf_counter() - middle
