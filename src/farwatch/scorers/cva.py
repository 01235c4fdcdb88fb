"""Canonical variate analysis: the components of the past that best foretell the future."""

import numpy as np

from farwatch.config.scorers import Scorer as Settings
from farwatch.errors import InputError
from farwatch.scorers.base import Floats, Training
from farwatch.scorers.model import Arrays
from farwatch.scorers.pca import NEGLIGIBLE, t2_limit
from farwatch.scorers.projection import stacked


def fit(training: Training, settings: Settings) -> Arrays:
    lags = 2 if settings.lags is None else settings.lags
    rows = stacked(training, lags, after=lags + 1)
    count, features = len(rows), rows.shape[1] // 2
    training.require(count, max(2 * features + 2, 10))
    centre = rows.mean(axis=0)
    future, past = np.hsplit(rows - centre, 2)
    (of_future, _), (of_past, rank) = _whitening(future), _whitening(past)
    shared = of_future @ (future.T @ past / (count - 1)) @ of_past
    _, correlations, directions = np.linalg.svd(shared)
    kept = int(settings.components or _worth_keeping(correlations[:rank], count))
    if kept > rank:
        raise InputError(f"`components` is {kept:,}, but the past has only {rank:,} dimensions")
    level = float(settings.confidence)
    return {
        "centre": centre[features:],
        "spread": np.ones(features),
        "loadings": directions[:kept],
        "variances": np.ones(kept),
        "whitening": of_past,
        "limits": np.array([t2_limit(k, count, level) for k in (kept, max(rank - kept, 1))]),
    }


def _whitening(rows: Floats) -> tuple[Floats, int]:
    """The symmetric one, under which each feature still stands for its sensor. Also the rank."""
    variances, directions = np.linalg.eigh(rows.T @ rows / (len(rows) - 1))
    matrix = directions / np.sqrt(np.maximum(variances, NEGLIGIBLE)) @ directions.T
    return matrix, int((variances > NEGLIGIBLE).sum())


def _worth_keeping(correlations: Floats, rows: int) -> int:
    """By Akaike's criterion."""
    size = len(correlations)
    gains = -rows * np.log(np.maximum(1 - correlations**2, NEGLIGIBLE))
    costs = 2 * (2 * (size - np.arange(size)) - 1)
    return int(np.argmax((gains - costs).cumsum())) + 1
