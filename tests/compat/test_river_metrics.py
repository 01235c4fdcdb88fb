import math

import pytest
from river import anomaly, datasets, evaluate, linear_model, metrics, preprocessing, utils

import farwatch


def test_undefined_is_nan_and_direction_is_right():
    rates = [farwatch.FAR(), farwatch.FDR(), farwatch.MAR()]
    assert all(math.isnan(metric.get()) for metric in rates)
    assert [metric.bigger_is_better for metric in rates] == [False, True, False]


def test_rolling():
    mar = utils.Rolling(farwatch.MAR, window_size=4)
    for truth, alarm in [(1, 0), (1, 0), (1, 1), (0, 1), (1, 1)]:
        mar.update(truth, alarm)
    assert mar.get() == 1 / 3


@pytest.mark.parametrize("kind", ["classifier", "anomaly filter"])
def test_progressive_validation(kind):
    model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    if kind == "anomaly filter":
        model = anomaly.QuantileFilter(
            anomaly.HalfSpaceTrees(n_trees=2, window_size=50, seed=1), q=0.8
        )
    fdr, mar = farwatch.FDR(), farwatch.MAR()
    evaluate.progressive_val_score(datasets.Phishing(), model, fdr + mar)
    assert 0 < fdr.get() == metrics.Recall(cm=fdr.cm).get() == pytest.approx(1 - mar.get())
