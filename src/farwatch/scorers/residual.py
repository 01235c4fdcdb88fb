"""The recommended scorer. Each sensor is predicted from the others and from the recent past.

Seven tests watch each sensor's prediction errors, and the score is the largest result. Each result
is scaled so that 1 is rare in normal running. The averages are capped, so that an alarm ends soon
after its fault however long or large that was. The tests see each error against its own slow mean
and spread, which follow load and season. `predictors` fits the model.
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
# A model of format 1 does not adapt, and its state ends before these.
BIAS, SPREAD, USUAL, ABSENCE, ALARMED = range(RESULTS + TESTS, RESULTS + TESTS + 5)
FEATURE_LINES, LAGS = 5, 2
MATURE = 30
"""Until a unit has had this many rows without a break, its averages are left out of predictions."""

_FARTHEST = 1e6
_WILD = 12.0
"""An error of this many standard deviations shows that older rows are no guide."""
_BLURRED = 6.0
"""A fine prediction this many times as far from the plain one as usual has met noise."""
ABOVE_SLOW_TESTS = 1.1
"""The most that the slow tests, and those on range and stuck values, can score."""
_NEWS, _OLD_NEWS_CAP = 1 / 21, 1.3
"""After this share of `adapt_over`, a sensor's alarm has a cap too."""
_PLAIN = 1.1
"""A quick test past this shows a fault, which must not be learnt."""
_FINEST = 0.04
"""An error's spread does not adapt to below this share of its sensor's."""
_RETURN = 0.85
"""How much of a sensor's absence is still felt with each row after it is back."""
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
    pace: Floats
    """The weight of a row in what is usual, and the rows that an alarm holds that off."""
    reliance: Floats
    """The variance that each target's errors gain without each sensor."""


def arrays_of(model: Model) -> Arrays:
    by_sensor = dict.fromkeys(("mean", "scale", "tolerance", "is_held", "wander"), "d")
    others = {"features": "f", "weights": "aft", "offsets": "at", "sensors": "t", "errors": "at"}
    shapes = by_sensor | others | {"blur": "t", "gains": "gt"}
    if "pace" in model.arrays:
        a = Arrays(*model.shaped(**shapes, pace="p", reliance="dt"))
        model.check(len(a.pace) == 2)
    else:
        a = Arrays._make([*model.shaped(**shapes), np.empty(0), np.empty((0, 0))])
    a = a._replace(features=a.features.astype(np.int64), sensors=a.sensors.astype(np.int64))
    count = len(a.mean)
    model.check(len(a.gains) == TESTS and len(a.weights) == 2 and len(a.sensors) >= count)
    model.check(bool(((a.sensors >= 0) & (a.sensors < count)).all()))
    model.check(bool(((a.features >= 0) & (a.features < FEATURE_LINES * count)).all()))
    return a


def blank_state(a: Arrays) -> Floats:
    state = np.zeros((ALARMED + 1, len(a.sensors)))
    state[[QUICK_SQUARE, SLOW_SQUARE, BLUR, SPREAD]] = 1
    return state if len(a.pace) else state[:BIAS].copy()


class Residual(Scorer):
    memory = 2000

    def __init__(self, model: Model) -> None:
        self.model, self._arrays = model, arrays_of(model)
        self.most_missing = (len(model.columns) - 1) // 2 if len(self._arrays.pace) else 0

    def start(self) -> Floats:
        return blank_state(self._arrays)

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
    errors, is_new, usual = np.empty(targets), np.empty(targets), np.empty(targets)
    adapts = len(a.pace) > 0
    flat, places = state.reshape(-1), a.features // sensors * targets + a.features % sensors
    caps = _caps(a, sensors)
    for row in range(rows):
        if is_fresh[row]:
            state[AGE, 0] = 0
        for j in range(sensors):
            z = standardised(values[j, row], a.mean[j], a.scale[j])
            state[NOW, j] = min(max(z, -_FARTHEST), _FARTHEST)
        is_short = adapts and _stand_in(a, state, values[:, row])
        if state[AGE, 0] >= LAGS:
            for f in range(len(places)):
                features[0, f] = flat[places[f]]
            stage = int(state[AGE, 0] >= MATURE)
            multiply(features, a.weights[stage], predicted, targets)
            for t in range(targets):
                predicted[0, t] += a.offsets[stage, t]
            if adapts:
                _expect(a, state, stage, is_short, predicted[0], usual)
            spreads = usual if adapts else a.errors[stage]
            is_wild = _measure(a, state, predicted[0], spreads, errors, is_new)
            if is_short:
                _excuse(a, state, values[:, row], errors, is_new)
            _test(a, caps, state, errors, is_new)
            out[0, row], out[1, row] = _largest(a, state)
            if adapts:
                _adapt(a, state, errors, is_new, usual, is_short)
            if row >= rows - len(results):
                for test in range(results.shape[1]):
                    for t in range(targets):
                        results[row - rows, test, t] = state[RESULTS + test, t]
            if is_wild:
                _forget(state, sensors)
        _take(state, sensors)
    return out


@inlined
def _stand_in(a: Arrays, state: Floats, values: Floats) -> bool:
    """A missing sensor keeps its last value. Says whether any is missing or stuck, or just was."""
    is_short = False
    for j in range(len(a.mean)):
        if not np.isfinite(values[j]):
            state[NOW, j], state[ABSENCE, j] = state[LAG_1, j], 1.0
        elif state[STILL, j] * a.gains[STUCK, j] >= _SLOW_CAP:
            state[ABSENCE, j] = 1.0
        elif state[ABSENCE, j]:
            state[ABSENCE, j] *= _RETURN * (state[ABSENCE, j] > 0.01)
        is_short |= state[ABSENCE, j] > 0
    return is_short


@inlined
def _expect(
    a: Arrays, state: Floats, stage: int, is_short: bool, predicted: Floats, usual: Floats
) -> None:
    """Corrects the predictions and their spreads by what has become usual."""
    for t in range(len(usual)):
        predicted[t] += state[BIAS, t]
        usual[t] = a.errors[stage, t] * state[SPREAD, t]
    for j in range(len(a.mean) * is_short):
        absence = state[ABSENCE, j] * max(abs(state[NOW, j]) / 2, 1.0)
        for t in range(len(usual) if absence > 0 else 0):
            usual[t] = np.sqrt(usual[t] * usual[t] + absence * absence * a.reliance[j, t])


@inlined
def _excuse(a: Arrays, state: Floats, values: Floats, errors: Floats, is_new: Floats) -> None:
    """A missing sensor has no error, and is not stuck."""
    for t in range(len(errors)):
        if not np.isfinite(values[a.sensors[t]]):
            errors[t] = is_new[t] = state[STILL, a.sensors[t]] = 0.0
            state[QUICK_MEAN, t] = state[SLOW_MEAN, t] = 0.0
            state[QUICK_SQUARE, t] = state[SLOW_SQUARE, t] = 1.0


@inlined
def _adapt(
    a: Arrays, state: Floats, errors: Floats, is_new: Floats, usual: Floats, is_short: bool
) -> None:
    """A plain fault is not learnt, unless it lasts so long that it is the new normal."""
    rate, patience, is_frozen = a.pace[0], a.pace[1], False
    for t in range(len(a.mean)):
        quick = max(state[RESULTS + QUICK_SHIFT, t], state[RESULTS + QUICK_SPREAD, t])
        is_plain = max(quick, state[RESULTS + SUDDEN, t], state[RESULTS + RANGE, t]) > _PLAIN
        state[ALARMED, t] = min(max(state[ALARMED, t] + 2 * is_plain - 1, 0), 2 * patience)
        # One faulty sensor spoils the predictions of the others too.
        is_frozen |= is_plain and state[ALARMED, t] <= patience
    pace = rate * (not is_frozen)
    for t in range(len(a.mean)):
        is_hampered = is_short and usual[t] > 1.2 * a.errors[1, t] * state[SPREAD, t]
        if is_new[t] and not is_hampered:
            error = min(max(errors[t], -4.0), 4.0)
            least = min(max(_FINEST / a.errors[1, t], 0.5), 1.0)
            state[BIAS, t] += pace * error * usual[t]
            state[SPREAD, t] = max(state[SPREAD, t] * (1 + pace * (error * error - 1) / 2), least)
        state[USUAL, t] += pace * (state[NOW, t] - state[USUAL, t])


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
    for j in range(len(a.mean) * (len(a.pace) > 0)):
        results[RANGE, j] = abs(state[NOW, j] - state[USUAL, j]) * a.gains[RANGE, j]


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
        quick = max(state[RESULTS + QUICK_SHIFT, t], state[RESULTS + QUICK_SPREAD, t])
        slow = max(state[RESULTS + SLOW_SHIFT, t], state[RESULTS + SLOW_SPREAD, t])
        slow = max(slow, state[RESULTS + RANGE, t], state[RESULTS + STUCK, t])
        if len(a.pace) and a.is_held[a.sensors[t]]:  # its averages stand still between readings
            quick, slow = 0.0, max(quick, slow)
        if len(a.pace):
            # What lasts for weeks must not set a threshold that is deaf to all else.
            slow = ABOVE_SLOW_TESTS if slow > 1 else slow
        own = max(state[RESULTS + SUDDEN, t], quick, slow)
        if len(a.pace) and state[ALARMED, t] > _NEWS * a.pace[1] > 0:
            own = min(own, _OLD_NEWS_CAP)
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
