"""The recommended scorer. Each sensor is predicted from the others and from the recent past.

Seven tests watch each sensor's prediction errors, and the score is the largest result. Each result
is scaled so that 1 is rare in normal running. The averages are capped, so that an alarm ends soon
after its fault however long or large that was. `predictors` fits the model.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.core.compiled import entry_point, inlined
from farwatch.scorers.base import Flags, Floats, Scorer
from farwatch.scorers.model import Model
from farwatch.scorers.sums import multiply, standardised

TESTS = 7
SUDDEN, QUICK_SHIFT, SLOW_SHIFT, QUICK_SPREAD, SLOW_SPREAD, RANGE, STUCK = range(TESTS)
QUICK, SLOW, LEVEL_RATE, CENTRE_RATE = 0.1, 0.016, 0.03, 0.05
"""The weight of the newest row in each kind of average."""

# A unit's state has a line for each of these. The first five are what predictions are made from.
NOW, LAG_1, LAG_2, RECENT, LESS_RECENT, LEVEL, STILL, AGE = range(8)
QUICK_MEAN, SLOW_MEAN, CENTRE, QUICK_SQUARE, SLOW_SQUARE, BLUR, RESULTS = range(8, 15)
FEATURE_LINES, LAGS = 5, 2
MATURE = 30
"""Until a unit has had this many rows without a break, its averages are left out of predictions."""

_FARTHEST = 1e6
_WILD = 12.0
"""An error of this many standard deviations shows that older rows are no guide."""
_BLURRED = 6.0
"""A fine prediction this many times as far from the plain one as usual has met noise."""
_QUICK_CAP, _SLOW_CAP, _FINE_CAP = 3.0, 1.4, 1.25


class Arrays(NamedTuple):
    """There is a target for each sensor, and then a *fine* one for some.

    A fine prediction rests on the last digits of sensors that almost copy each other.
    """

    mean: Floats
    scale: Floats
    tolerance: Floats
    """A smaller change is no change."""
    is_held: Floats
    wander: Floats
    """The spread of a sensor's slow average."""
    features: NDArray[np.int64]
    weights: Floats
    """These, the offsets and the errors are given for a young unit and for a mature one."""
    offsets: Floats
    sensors: NDArray[np.int64]
    errors: Floats
    """The spread of each target's errors."""
    blur: Floats
    """The mean square by which a fine prediction differs from the plain one."""
    gains: Floats
    """From each test's figure to its result."""


def arrays_of(model: Model) -> Arrays:
    by_sensor = dict.fromkeys(("mean", "scale", "tolerance", "is_held", "wander"), "d")
    others = {"features": "f", "weights": "aft", "offsets": "at", "sensors": "t", "errors": "at"}
    a = Arrays(*model.shaped(**by_sensor, **others, blur="t", gains="gt"))
    a = a._replace(features=a.features.astype(np.int64), sensors=a.sensors.astype(np.int64))
    count = len(a.mean)
    model.check(len(a.gains) == TESTS and len(a.weights) == 2 and len(a.sensors) >= count)
    model.check(bool(((a.sensors >= 0) & (a.sensors < count)).all()))
    model.check(bool(((a.features >= 0) & (a.features < FEATURE_LINES * count)).all()))
    return a


def blank_state(targets: int) -> Floats:
    state = np.zeros((RESULTS + TESTS, targets))
    state[[QUICK_SQUARE, SLOW_SQUARE, BLUR]] = 1
    return state


class Residual(Scorer):
    memory = 2000

    def __init__(self, model: Model) -> None:
        self.model, self._arrays = model, arrays_of(model)

    def start(self) -> Floats:
        return blank_state(len(self._arrays.sensors))

    def score(self, state: Floats, _: Sequence[str], values: Floats, is_fresh: Flags) -> Floats:
        return run(self._arrays, state, values, is_fresh, np.empty((0, 0, 0)))


@inlined
def _take(state: Floats, sensors: int) -> None:
    """Moves the row in `NOW` into the past."""
    age = state[AGE, 0] = state[AGE, 0] + 1
    # Until an average has its usual number of rows, it is their plain mean.
    recent, less_recent = max(0.3, 1 / age), max(0.1, 1 / age)
    for j in range(sensors):
        z = state[NOW, j]
        state[LAG_2, j], state[LAG_1, j] = state[LAG_1, j], z
        state[RECENT, j] += recent * (z - state[RECENT, j])
        state[LESS_RECENT, j] += less_recent * (z - state[LESS_RECENT, j])


@entry_point
def features_of(values: Floats, is_fresh: Flags, rows: NDArray[np.int64]) -> Floats:
    """What these rows' predictions are made from, given standardised values."""
    sensors = len(values)
    out, state, done = (
        np.empty((len(rows), FEATURE_LINES * sensors)),
        np.zeros((RESULTS, sensors)),
        0,
    )
    for row in range(rows[-1] + 1):
        if is_fresh[row]:
            state[AGE, 0] = 0
        for j in range(sensors):
            state[NOW, j] = values[j, row]
        if row == rows[done]:
            for f in range(out.shape[1]):
                out[done, f] = state[f // sensors, f % sensors]
            done += 1
        _take(state, sensors)
    return out


@entry_point
def run(a: Arrays, state: Floats, values: Floats, is_fresh: Flags, results: Floats) -> Floats:
    """Scores, and the sensors that drove them. Fills in every test's results for the last rows."""
    (sensors, rows), targets = values.shape, len(a.sensors)
    out = np.full((2, rows), np.nan)
    features, predicted = np.empty((1, len(a.features))), np.empty((1, targets))
    errors, is_new = np.empty(targets), np.empty(targets)
    flat, places = state.reshape(-1), a.features // sensors * targets + a.features % sensors
    caps = _caps(a, sensors)
    for row in range(rows):
        if is_fresh[row]:
            state[AGE, 0] = 0
        for j in range(sensors):
            z = standardised(values[j, row], a.mean[j], a.scale[j])
            state[NOW, j] = min(max(z, -_FARTHEST), _FARTHEST)
        if state[AGE, 0] >= LAGS:
            for f in range(len(places)):
                features[0, f] = flat[places[f]]
            stage = int(state[AGE, 0] >= MATURE)
            multiply(features, a.weights[stage], predicted, targets)
            for t in range(targets):
                predicted[0, t] += a.offsets[stage, t]
            is_wild = _measure(a, state, predicted[0], a.errors[stage], errors, is_new)
            _test(a, caps, state, errors, is_new)
            out[0, row], out[1, row] = _largest(a, state)
            if row >= rows - len(results):
                for test in range(results.shape[1]):
                    for t in range(targets):
                        results[row - rows, test, t] = state[RESULTS + test, t]
            if is_wild:
                _forget(state, sensors)
        _take(state, sensors)
    return out


@entry_point
def _caps(a: Arrays, sensors: int) -> Floats:
    """The most that each average may reach."""
    caps = np.empty((TESTS, len(a.sensors)))
    for test in range(TESTS):
        for t in range(len(a.sensors)):
            cap = _QUICK_CAP if test in (QUICK_SHIFT, QUICK_SPREAD) else _SLOW_CAP
            if a.is_held[a.sensors[t]]:  # its averages move only with each new reading
                cap = 1 + (cap - 1) / 3
            caps[test, t] = (cap if t < sensors else _FINE_CAP) / max(a.gains[test, t], 1e-9)
    return caps


@inlined
def _measure(
    a: Arrays, state: Floats, predicted: Floats, usual: Floats, errors: Floats, is_new: Floats
) -> bool:
    """Each target's error, and whether it has one: a held value is no new reading."""
    sensors, is_wild = len(a.mean), False
    for j in range(sensors):
        is_still = abs(state[NOW, j] - state[LAG_1, j]) <= a.tolerance[j]
        state[STILL, j] = (state[STILL, j] + 1) * is_still
        is_new[j] = 1.0 - is_still * a.is_held[j]
        errors[j] = (state[NOW, j] - predicted[j]) / usual[j] * is_new[j]
        is_wild |= abs(errors[j]) > _WILD
    for t in range(sensors, len(errors)):
        j = a.sensors[t]
        blur = (predicted[t] - predicted[j]) ** 2 / a.blur[t]
        state[BLUR, t] += QUICK * (min(blur, 8 * _BLURRED) - state[BLUR, t])
        # Noise in those last digits says nothing about this sensor.
        is_new[t] = 1.0
        errors[t] = (state[NOW, j] - predicted[t]) / usual[t] * (state[BLUR, t] < _BLURRED)
    return is_wild


@inlined
def _excursion(a: Arrays, state: Floats) -> float:
    """How far the plant has wandered from where it was fitted, as a mean square."""
    total = 0.0
    for j in range(len(a.mean)):
        farthest = 5 * a.wander[j]
        level = state[LEVEL, j] + LEVEL_RATE * (state[NOW, j] - state[LEVEL, j])
        state[LEVEL, j] = min(max(level, -farthest), farthest)
        total += (state[LEVEL, j] / a.wander[j]) ** 2
    return total / len(a.mean)


@inlined
def _test(a: Arrays, caps: Floats, state: Floats, errors: Floats, is_new: Floats) -> None:
    results, excursion = state[RESULTS:], _excursion(a, state)
    for t in range(len(errors)):
        results[SUDDEN, t] = abs(errors[t]) * a.gains[SUDDEN, t]
    _shift(a, caps, state, QUICK_SHIFT, QUICK_MEAN, QUICK, errors, is_new, excursion, 1.0)
    _spread(a, caps, state, QUICK_SPREAD, QUICK_SQUARE, QUICK, errors, is_new, 1.0)
    # A fault that the quick tests see must not fill the slow ones, which take long to empty.
    obvious = 0
    for t in range(len(errors)):
        obvious += max(results[QUICK_SHIFT, t], results[QUICK_SPREAD, t]) > _SLOW_CAP
    share = 0.0 if obvious else 1.0
    _shift(a, caps, state, SLOW_SHIFT, SLOW_MEAN, SLOW, errors, is_new, excursion, share)
    _spread(a, caps, state, SLOW_SPREAD, SLOW_SQUARE, SLOW, errors, is_new, share)
    centres = state[CENTRE]
    for t in range(len(errors)):
        centre = centres[t] + CENTRE_RATE * is_new[t] * (share * errors[t] - centres[t])
        centres[t] = min(max(centre, -1.0), 1.0)
    for j in range(len(a.mean)):
        results[RANGE, j] = abs(state[NOW, j]) * a.gains[RANGE, j]
        results[STUCK, j] = state[STILL, j] * a.gains[STUCK, j]


@inlined
def _shift(
    a: Arrays,
    caps: Floats,
    state: Floats,
    test: int,
    line: int,
    rate: float,
    errors: Floats,
    is_new: Floats,
    excursion: float,
    share: float,
) -> None:
    means, gains, most, out = state[line], a.gains[test], caps[test], state[RESULTS + test]
    for t in range(len(errors)):
        # Away from where it was fitted, a linear model is always a little off.
        allowance = np.sqrt(1 + excursion * (0.36 * gains[t]) ** 2)
        mean = means[t] + rate * is_new[t] * (share * errors[t] - means[t])
        means[t] = min(max(mean, -most[t] * allowance), most[t] * allowance)
        out[t] = abs(means[t]) * gains[t] / allowance


@inlined
def _spread(
    a: Arrays,
    caps: Floats,
    state: Floats,
    test: int,
    line: int,
    rate: float,
    errors: Floats,
    is_new: Floats,
    share: float,
) -> None:
    squares, gains, most, out = state[line], a.gains[test], caps[test], state[RESULTS + test]
    centres = state[CENTRE]
    for t in range(len(errors)):
        reconcile = share * (errors[t] - centres[t]) ** 2 * (1 - CENTRE_RATE / 2) + (1 - share)
        squares[t] = min(
            squares[t] + rate * is_new[t] * (reconcile - squares[t]), (1 + most[t]) ** 2
        )
        out[t] = (np.sqrt(squares[t]) - 1) * gains[t]


@inlined
def _largest(a: Arrays, state: Floats) -> tuple[float, float]:
    """Where several sensors are at a cap, the one with the largest error now is the driver."""
    score, strongest, driver = 0.0, 0.0, 0
    for t in range(len(a.sensors)):
        own = state[RESULTS, t]
        for test in range(1, TESTS):
            own = max(own, state[RESULTS + test, t])
        score = max(score, own)
        strength = own + 1e-6 * state[RESULTS + SUDDEN, t]
        if strength > strongest:
            strongest, driver = strength, a.sensors[t]
    return score, float(driver)


@inlined
def _forget(state: Floats, sensors: int) -> None:
    state[AGE, 0] = LAGS
    for j in range(sensors):
        state[RECENT, j] = state[LESS_RECENT, j] = state[LAG_1, j]
