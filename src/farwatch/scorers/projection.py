"""T2 and Q: how far a row lies along a model's components, and how far off them.

`pca` and `cva` differ only in how they find the components, and in that `cva` whitens first.
"""

from collections.abc import Sequence

import numpy as np

from farwatch.core.compiled import entry_point, inlined
from farwatch.scorers.base import Flags, Floats, Scorer, Training, ages, at_most
from farwatch.scorers.model import Model
from farwatch.scorers.sums import BLOCK, multiply, standardised

_MOST_VALUES = 50_000_000


def stacked(training: Training, before: int, after: int = 0) -> Floats:
    """Each row with its unbroken neighbours, the latest first, as rows by features."""
    span = before + after
    training.check_size(before + 1)
    last = np.flatnonzero(ages(training.is_fresh) >= span)
    last = at_most(last, _MOST_VALUES // (len(training.values) * (span + 1)))
    return np.hstack([training.values[:, last - lag].T for lag in range(span + 1)])


class Projection(Scorer):
    """Its outputs are the larger of T2 and Q as shares of their limits, then T2 and Q."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._mean, self._scale, self._loadings, self._variances, self._whitening, self._limits = (
            model.shaped(
                centre="f", spread="f", loadings="kf", variances="k", whitening="wf", limits="l"
            )
        )
        features = len(self._mean)
        lagged, spare = divmod(features, len(model.columns))
        model.check(lagged > 0 and not spare and len(self._limits) == 2)
        model.check(len(self._whitening) in (0, features))
        self.memory = lagged - 1
        # The arrays were fitted to standardised values.
        mean, scale = (np.tile(array, lagged) for array in model.shaped(mean="d", scale="d"))
        self._mean, self._scale = mean + scale * self._mean, scale * self._scale
        self._back = np.ascontiguousarray(self._loadings.T)

    def start(self) -> Floats:
        """The latest rows, and then the next row's age."""
        assert self.model is not None
        return np.zeros((len(self.model.columns), self.memory + 1))

    def score(self, state: Floats, _: Sequence[str], values: Floats, is_fresh: Flags) -> Floats:
        if lags := self.memory:
            values, age = np.hstack([state[:, :lags], values]), ages(is_fresh, int(state[0, lags]))
            state[:, :lags], state[0, lags] = values[:, -lags:], age[-1] + 1
        t2, q, t2_driver, q_driver = _project(
            *(values, lags, self._mean, self._scale),
            *(self._whitening, self._loadings, self._back, self._variances**-0.5),
        )
        of_t2, of_q = t2 / self._limits[0], q / self._limits[1]
        driver = np.where(of_t2 > of_q, t2_driver, q_driver)
        out = np.stack([np.maximum(of_t2, of_q), t2, q, driver, t2_driver, q_driver])
        if lags:
            out[:, age < lags] = np.nan
        return out


@entry_point
def _project(
    values: Floats,
    lags: int,
    mean: Floats,
    scale: Floats,
    whitening: Floats,
    loadings: Floats,
    back: Floats,
    weights: Floats,
) -> Floats:
    sensors, rows, features = len(values), values.shape[1] - lags, len(mean)
    out = np.empty((4, rows))
    z, part = np.empty((features, BLOCK)), np.empty((features, BLOCK))
    along, largest = np.empty((len(loadings), BLOCK)), np.empty(BLOCK)
    for first in range(0, rows, BLOCK):
        width = min(BLOCK, rows - first)
        for f in range(features):
            line, centre, spread = (
                values[f % sensors, first + lags - f // sensors :],
                mean[f],
                scale[f],
            )
            for k in range(width):
                z[f, k] = standardised(line[k], centre, spread)
        if len(whitening):
            multiply(whitening, z, part, width)
            z, part = part, z
        multiply(loadings, z, along, width)
        multiply(back, along, part, width)
        for f in range(features):
            for k in range(width):
                part[f, k] -= z[f, k]
        _total(part, sensors, width, largest, out[1, first:], out[3, first:])
        for c in range(len(along)):
            weight = weights[c]
            for k in range(width):
                along[c, k] *= weight
        multiply(back, along, part, width)
        _total(part, sensors, width, largest, out[0, first:], out[2, first:])
    return out


@inlined
def _total(
    parts: Floats, sensors: int, width: int, largest: Floats, total: Floats, driver: Floats
) -> None:
    """The sum of the squared parts, and the sensor whose parts add most to it."""
    for f in range(sensors, len(parts)):
        for k in range(width):
            parts[f % sensors, k] = np.sqrt(parts[f % sensors, k] ** 2 + parts[f, k] ** 2)
    for k in range(width):
        total[k] = driver[k] = largest[k] = 0.0
    for sensor in range(sensors):
        for k in range(width):
            reconcile, most, leader = parts[sensor, k] * parts[sensor, k], largest[k], driver[k]
            total[k] += reconcile
            driver[k] = float(sensor) if reconcile > most else leader
            largest[k] = reconcile if reconcile > most else most
