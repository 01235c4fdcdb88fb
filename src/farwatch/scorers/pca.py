"""Principal component analysis, which is dynamic PCA where it has lags."""

from fractions import Fraction

import numpy as np
from scipy import stats

from farwatch.config.scorers import Scorer as Settings
from farwatch.errors import InputError
from farwatch.scorers.base import Floats, Training
from farwatch.scorers.model import Arrays
from farwatch.scorers.projection import stacked

NEGLIGIBLE = 1e-10
"""A direction with less variance than this is an exact relation between sensors."""


def fit(training: Training, settings: Settings) -> Arrays:
    rows = stacked(training, settings.lags or 0)
    count, features = rows.shape
    training.require(count, max(features + 2, 10))
    centre, spread = rows.mean(axis=0), rows.std(axis=0, ddof=1)
    spread[spread == 0] = 1
    z = (rows - centre) / spread
    variances, directions = np.linalg.eigh(z.T @ z / (count - 1))
    variances, directions = variances[::-1], directions.T[::-1]
    kept = _components(variances, settings.components or Fraction(9, 10))
    level = float(settings.confidence)
    return {
        "centre": centre,
        "spread": spread,
        "loadings": directions[:kept],
        "variances": variances[:kept],
        "whitening": np.empty((0, features)),
        "limits": np.array([t2_limit(kept, count, level), q_limit(variances[kept:], level)]),
    }


def _components(variances: Floats, wanted: int | Fraction) -> int:
    rank = int((variances > NEGLIGIBLE).sum())
    if isinstance(wanted, Fraction):
        shares = variances.cumsum() / variances.sum()
        return min(int(np.searchsorted(shares, float(wanted))) + 1, rank)
    if wanted > rank:
        raise InputError(
            f"`components` is {wanted:,}, but the sensors vary in only {rank:,} independent ways"
        )
    return wanted


def t2_limit(components: int, rows: int, level: float) -> float:
    """Hotelling's, for a new row."""
    factor = components * (rows * rows - 1) / (rows * (rows - components))
    return float(factor * stats.f.ppf(level, components, rows - components))


def q_limit(variances: Floats, level: float) -> float:
    """Jackson and Mudholkar's, or Box's where theirs has no meaning."""
    left = np.maximum(variances, NEGLIGIBLE) if len(variances) else np.array([NEGLIGIBLE])
    first, second, third = (float((left**power).sum()) for power in (1, 2, 3))
    h = 1 - 2 * first * third / (3 * second**2)
    if h < 0.001:
        return float(second / first * stats.chi2.ppf(level, first**2 / second))
    base = stats.norm.ppf(level) * h * (2 * second) ** 0.5 / first
    return float(first * (base + 1 + second * h * (h - 1) / first**2) ** (1 / h))
