"""Fitting `residual`: a ridge regression for each sensor, and the scale of each test.

The constants were chosen on the Tennessee Eastman training runs and its fault-free days.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from farwatch.config.scorers import Scorer as Settings
from farwatch.core.specs import DAY, Span
from farwatch.errors import InputError
from farwatch.scorers import residual
from farwatch.scorers.base import Flags, Floats, Training, ages, at_most
from farwatch.scorers.model import Arrays
from farwatch.scorers.residual import FEATURE_LINES, LAG_1, LAGS, QUICK, SLOW

LEAST_ROWS = 100
LEAST_ERROR = 0.02
"""As a share of the sensor's spread. A smaller error would make a little noise an alarm."""
_RIDGES = (1e-3, 1e-2, 0.1, 1.0, 100.0)
_HELD_RIDGES = (0.03, 0.3, 3.0, 100.0)
_FINE_RIDGE = 2e-9
_FOLDS = 8
_USUAL_TIME, _USUAL_ROWS, _FEWEST_ROWS = Span(7 * DAY, is_duration=True), Span(3000), 50
_WILD_ROWS = 0.05
"""The share of rows that is let off, over all sensors."""
_FAR_OFF = 4.0
"""In standard deviations."""
_FEWEST_CHANGES = 30
_RARE = 4.5
"""The standard deviations that make a result of 1."""


class _Target(NamedTuple):
    sensor: int
    weights: Floats
    offset: float
    error: float
    rows: int


def fit(training: Training, settings: Settings) -> Arrays:
    training.check_size(FEATURE_LINES)
    pace = _pace(training, settings)
    training.require(int((ages(training.is_fresh) >= LAGS).sum()), LEAST_ROWS)
    fitted, wanders = _fit(training, pace)
    arrays = {name: a for name, a in fitted._asdict().items() if name not in ("mean", "scale")}
    return arrays | {"start": np.array([residual.ABOVE_SLOW_TESTS if wanders else 1.0])}


def _pace(training: Training, settings: Settings) -> Floats:
    span = settings.adapt_over or (_USUAL_TIME if training.step else _USUAL_ROWS)
    if span.is_duration and not training.step:
        raise InputError("`adapt_over` is a duration, but the rows have no dates")
    rows = span.size / (training.step if span.is_duration else 1)
    rows = max(rows, _FEWEST_ROWS) if span.size else 0
    return np.array([rows and 1 / rows, rows])


def _fit(training: Training, pace: Floats) -> tuple[residual.Arrays, bool]:
    """Also whether the errors wander, as those of real equipment do."""
    z, is_fresh = training.values, training.is_fresh
    sensors, age = len(z), ages(is_fresh)
    rows = at_most(np.flatnonzero(age >= LAGS), 4_000_000 // sensors)
    x = residual.features_of(z, is_fresh, rows)
    steps = np.abs(x[:, :sensors] - x[:, LAG_1 * sensors :][:, :sensors])
    tolerance = 0.06 * np.sqrt(np.mean(steps**2, axis=0))
    is_change = steps > tolerance
    changes_often = is_change.sum(axis=0) >= _FEWEST_CHANGES
    # An analyser holds each reading for some rows. Noise on the way may hide that it is exact.
    twice = (is_change[1:] & is_change[:-1]).sum(axis=0) / np.maximum(is_change.sum(axis=0), 1)
    is_held = (is_change.mean(axis=0) < 0.65) & changes_often & (twice < 0.5)

    targets = _targets(x, is_held, is_change, LAGS + 1)
    stages = [targets, targets]
    if (is_mature := age[rows] >= residual.MATURE).sum() >= 3 * LEAST_ROWS:
        mature = _targets(x[is_mature], is_held, is_change[is_mature], FEATURE_LINES)
        stages[1] = targets = mature[:sensors] + targets[sensors:]
    weights = np.array([np.column_stack([t.weights for t in stage]) for stage in stages])
    offsets = np.array([[target.offset for target in stage] for stage in stages])
    of_target = np.array([target.sensor for target in targets])
    predicted = x @ weights[0] + offsets[0]
    rate = residual.LEVEL_RATE
    wander = np.maximum(lfilter([rate], [1, rate - 1], z, axis=1).std(axis=1), 0.01)
    longest = [
        ages(np.abs(np.diff(line, prepend=0)) > t).max()
        for line, t in zip(z, tolerance, strict=True)
    ]
    patience = np.maximum(4.0 * np.array(longest) + 4, 1.5 * training.usual_freeze)
    features = np.flatnonzero(weights.any(axis=(0, 2)))
    arrays = residual.Arrays(
        *(np.zeros(sensors), np.ones(sensors), tolerance, is_held.astype(np.float64), wander),
        *(features, np.ascontiguousarray(weights[:, features]), offsets, of_target),
        errors=np.array([[target.error for target in stage] for stage in stages]),
        blur=np.mean((predicted - predicted[:, of_target]) ** 2, axis=0) + LEAST_ERROR**2,
        gains=_gains(targets, is_held, wander, changes_often / patience),
        pace=pace,
        reliance=_reliance(weights, sensors),
    )
    slow = arrays.gains[residual.SLOW_SPREAD, :sensors]
    by_theory = slow.copy()
    _temper(arrays, z, is_fresh)
    return arrays, bool(np.mean(slow < by_theory / 1.5) > 0.25)


def _reliance(weights: Floats, sensors: int) -> Floats:
    """A held value may be far off, and for long, so its part in each prediction counts in full."""
    sizes = np.abs(weights).max(axis=0).reshape(FEATURE_LINES, sensors, -1).sum(axis=0)
    reliance: Floats = (_FAR_OFF * sizes) ** 2
    return reliance


def _targets(x: Floats, is_held: Flags, is_change: Flags, lines: int) -> list[_Target]:
    """From the first `lines` lines of features."""
    sensors, live = len(is_held), np.flatnonzero(~is_held)
    # A held value is late by a varying amount, so it predicts only itself.
    shared = np.flatnonzero(np.tile(~is_held, lines))
    plain: dict[Any, _Target] = {}
    fine = []
    for sensor, (finest, *others) in zip(
        live, _regress(x, slice(None), shared, len(live), (_FINE_RIDGE, *_RIDGES)), strict=True
    ):
        plain[sensor] = min(others, key=lambda target: target.error)
        if finest.error < plain[sensor].error / 2:
            fine.append(finest)
    for sensor in np.flatnonzero(is_held):
        # One that changed only while the unit was young has no other rows to go by.
        rows = np.flatnonzero(is_change[:, sensor] | (is_change[:, sensor].sum() < _FOLDS))
        own = sensor + sensors * np.array([0, LAG_1, lines - 1])
        kinship = np.abs((x[rows, sensor] - x[rows, sensor].mean()) @ x[np.ix_(rows, shared)])
        columns = np.concatenate([own, shared[np.argsort(-kinship, kind="stable")[:200]]])
        (choices,) = _regress(x, rows, columns, 1, _HELD_RIDGES)
        plain[sensor] = min(choices, key=lambda target: target.error)
    return [*(plain[sensor] for sensor in range(sensors)), *fine]


def _regress(
    x: Floats, rows: Any, columns: NDArray[np.intp], count: int, ridges: tuple[float, ...]
) -> list[list[_Target]]:
    """Predicts each of the first `count` columns from all the others, with each ridge.

    Errors are measured on stretches of rows that were left out of the fit.
    """
    own = x[rows][:, columns]
    gram, total = own.T @ own, own.sum(axis=0)

    def solve(gram: Floats, total: Floats, size: int, ridge: float) -> tuple[Floats, Floats]:
        """Weights that give the errors, and the errors' means. One inverse serves every column."""
        mean, unit = total / size, np.eye(len(total))
        inverse = np.linalg.solve(
            gram / size - np.outer(mean, mean) + ridge * unit, unit[:, :count]
        )
        weights = inverse / np.diagonal(inverse)
        return weights, mean @ weights

    squares = np.zeros((len(ridges), count))
    for fold in np.array_split(own, _FOLDS):
        rest = gram - fold.T @ fold, total - fold.sum(axis=0), len(own) - len(fold)
        for reconcile, ridge in zip(squares, ridges, strict=True):
            weights, means = solve(*rest, ridge)
            reconcile += ((fold @ weights - means) ** 2).sum(axis=0)
    found: list[list[_Target]] = [[] for _ in range(count)]
    for reconcile, ridge in zip(squares, ridges, strict=True):
        weights, means = solve(gram, total, len(own), ridge)
        for at, sensor in enumerate(columns[:count]):
            spread = np.zeros(x.shape[1])
            spread[columns], spread[sensor] = -weights[:, at], 0
            error = np.sqrt(reconcile[at] / len(own) + LEAST_ERROR**2)
            found[at].append(_Target(sensor, spread, means[at], error, len(own)))
    return found


def _gains(targets: list[_Target], is_held: Flags, wander: Floats, stuck: Floats) -> Floats:
    """One over each test's usual spread, allowing for what so few rows leave unknown."""
    sensors, of_target = len(is_held), [target.sensor for target in targets]
    unknown = 1 / np.array([target.rows for target in targets])
    drift = (0.15 * wander[of_target] / [target.error for target in targets]) ** 2
    quick, slow = (rate / (2 - rate) + unknown for rate in (QUICK, SLOW))
    spreads = [
        np.full(len(targets), 1.2),
        1.1 * np.sqrt(quick + drift),
        np.sqrt(slow + drift),
        1.2 * np.sqrt(quick / 2),
        1.05 * np.sqrt(slow / 2),
    ]
    gains = np.zeros((residual.TESTS, len(targets)))
    gains[: residual.RANGE] = 1 / (_RARE * np.array(spreads) * np.where(is_held[of_target], 1.3, 1))
    gains[: residual.QUICK_SPREAD, sensors:] = 0  # a fine prediction's level is not to be trusted
    gains[residual.RANGE, :sensors], gains[residual.STUCK, :sensors] = 1 / 12, stuck
    return gains


def _temper(arrays: residual.Arrays, z: Floats, is_fresh: Flags) -> None:
    """Turns down the tests that overreact to the training rows, as they do to spiky sensors.

    It takes several rounds, since a capped average does not show how far it would have gone.
    """
    rows = min(z.shape[1], 2_000_000 // len(arrays.sensors))
    z, is_fresh = np.ascontiguousarray(z[:, -rows:]), is_fresh[-rows:]
    results, level = np.zeros((rows, *arrays.gains.shape)), 0.998
    sudden, others = arrays.gains[residual.SUDDEN], slice(residual.SUDDEN + 1, None)
    by_theory, rare = sudden.copy(), 1 - min(_WILD_ROWS / len(z), 0.01)
    for _ in range(20):
        residual.run(arrays, residual.blank_state(arrays), z, is_fresh, results)
        if level > 0.998 and np.mean(results[:, others].max(axis=(1, 2)) > 1) <= 0.004:
            break
        arrays.gains[others] /= np.maximum(np.quantile(results[:, others], level, axis=0) / 0.9, 1)
        level = (1 + level) / 2
        # A few wild rows, as most real logs have, must not make it deaf to a plain step.
        usual = np.maximum(np.quantile(results[:, residual.SUDDEN], rare, axis=0), 1e-9)
        sudden[:] = np.minimum(sudden * 0.65 / usual, by_theory)
