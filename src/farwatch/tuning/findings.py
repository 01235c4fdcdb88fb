"""A monitor's entry in what `calibrate` gives, from the advice on it."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from farwatch.core import alarm, calibration, recommender
from farwatch.core.advice import Advice, Trial
from farwatch.core.metrics import ERROR_RATES, NORMAL
from farwatch.core.rates import share
from farwatch.core.scored import ScoredSamples
from farwatch.core.specs import DAY, SECOND, Constraint
from farwatch.formats.times import TimeKind
from farwatch.formats.zones import calendar_span
from farwatch.report import cautions, formatting
from farwatch.tuning.calibrated import Calibrated, Choice, Episode, Period, Rates
from farwatch.tuning.scores import Gathered


def unanswered(monitor: Gathered, problem: str | None) -> Calibrated:
    spec = monitor.spec
    return {
        "monitor": spec.name,
        "held": None,
        "limit": None,
        "threshold": None,
        "far": None,
        "mar": None,
        "on_delay": f"{spec.on_wait / SECOND:g}s" if spec.on_wait else spec.on_delay,
        "off_delay": f"{spec.off_wait / SECOND:g}s" if spec.off_wait else spec.off_delay,
        "deadband": spec.deadband,
        "feasible": False,
        "breaks": [],
        "alternative": None,
        "confidence": None,
        "more_samples": 0,
        "more_days": None,
        "held_out": None,
        "drifts": False,
        "drift": None,
        "drift_periods": [],
        "episode": None,
        "problem": problem,
        "has_answer": False,
        "false_activations_per_day": None,
        "slope": None,
        "windows": len(monitor.windows),
        "detected": 0,
        "mean_delay_samples": None,
        "mean_delay_seconds": None,
        "samples": 0,
        "effective_samples": 0,
    }


def answered(
    monitor: Gathered, limits: Sequence[Constraint], advice: Advice, asked: float, zone: str
) -> Calibrated:
    held, (found, trial, *_), entry = limits[0], advice, unanswered(monitor, None)
    broken = recommender.broken_by(monitor, found.threshold)
    for other in (
        c for c in reversed(broken) if c.kind.is_rate and c.kind.truth != held.kind.truth
    ):
        entry["alternative"] = _choice(monitor, other, recommender.just_meeting(monitor, other))
    needed = calibration.samples_needed(monitor.error_share(held), asked, found.inflation)
    more, days = max(needed - found.samples, 0), monitor.series.days * (held.kind.truth == NORMAL)
    delays, episode = _delays(monitor, found.threshold), _episode(monitor, advice)
    seconds = sum(ticks for _, ticks in delays) / SECOND
    when = episode and " to ".join(map(formatting.moment, (episode["start"], episode["end"])))
    return {
        **entry,
        **_choice(monitor, held, found.threshold),
        **_rates(monitor, found.threshold),
        "feasible": not broken,
        "breaks": [constraint.name for constraint in broken],
        "confidence": found.confidence,
        "more_samples": more,
        "more_days": days * more / found.samples if days else None,
        "held_out": trial and _rates(trial.later, trial.threshold),
        "drifts": bool(trial and trial.drifts),
        "drift": cautions.drift(trial, held),
        "drift_periods": list(_periods(monitor, trial, held, zone))
        if trial and trial.drifts
        else [],
        "episode": episode,
        "problem": cautions.problem(advice, when),
        "has_answer": True,
        "slope": monitor.curve.slope(found.threshold),
        "detected": len(delays),
        "mean_delay_samples": share(sum(samples for samples, _ in delays), len(delays)),
        "mean_delay_seconds": share(seconds, len(delays)) if monitor.has_dates else None,
        "samples": found.samples,
        "effective_samples": round(found.samples / found.inflation),
    }


def _choice(monitor: Gathered, held: Constraint, threshold: float) -> Choice:
    counts = monitor.curve.counts(threshold)
    return {
        "held": ERROR_RATES[held.kind.truth] if held.kind.is_rate else held.metric,
        "limit": held.error_share,
        "threshold": threshold,
        "far": counts.far,
        "mar": counts.mar,
    }


def _rates(scored: ScoredSamples, threshold: float) -> Rates:
    assert scored.events is not None
    counts, level = scored.curve.counts(threshold), alarm.turn_on_levels(scored.spec, threshold)
    onsets = np.count_nonzero(scored.onsets(level))
    per_day = int(onsets) / scored.events.days if scored.events.days else None
    return {"far": counts.far, "mar": counts.mar, "false_activations_per_day": per_day}


def _delays(monitor: Gathered, threshold: float) -> list[tuple[int, int]]:
    """Samples and ticks, for each window that the threshold detects. A warning has no delay."""
    assert monitor.events is not None
    level, delays = alarm.turn_on_levels(monitor.spec, threshold), []
    alarms = monitor.faulty >= level
    for window, peak in zip(monitor.windows, monitor.events.peaks, strict=True):
        if alarms[part := monitor.held(window)].any():
            first = int(alarms[part].argmax())
            delays.append((first, int(monitor.times[part][first]) - window.start))
        elif peak >= level:
            delays.append((0, 0))
    return delays


def _time_kind(monitor: Gathered) -> TimeKind:
    return TimeKind.DATES if monitor.has_dates else TimeKind.NUMBERS


def _episode(monitor: Gathered, advice: Advice) -> Episode | None:
    if advice.episode is None:
        return None
    series, (rows, without) = monitor.series, advice.episode
    first, last = np.flatnonzero(series.truth == NORMAL)[[rows.start, rows.stop - 1]].tolist()
    unit, own = next((name, own) for name, own in series.units if first < own.stop)
    # A window does not hold its end.
    after = series.times[last + 1] if last + 1 < own.stop else series.times[last] + SECOND
    start, end = (_time_kind(monitor).show_one(int(t)) for t in (series.times[first], after))
    csv.writer(line := io.StringIO()).writerow([start, end, "ignore", unit])
    return {
        "unit": unit,
        "start": start,
        "end": end,
        "threshold_without": without,
        "fault_log_line": line.getvalue().strip(),
    }


def _periods(monitor: Gathered, trial: Trial, held: Constraint, zone: str) -> Iterator[Period]:
    """The later months, weeks or days that are past the limit. Without dates, quarters."""
    later = trial.later
    times = later.normal_times if held.kind.truth == NORMAL else later.times
    first, last = int(times.min()), int(times.max())
    edges = np.linspace(first, last + SECOND, 5).astype(np.int64).tolist()
    if monitor.has_dates and last - first > 2 * DAY:
        size = "month" if last - first > 60 * DAY else "week" if last - first > 14 * DAY else "day"
        edges = [calendar_span(first, zone, size)[0]]
        while edges[-1] <= last:
            edges.append(calendar_span(edges[-1], zone, size)[1])
    for start, end in pairwise(edges):
        own = later.only((start <= later.normal_times) & (later.normal_times < end), start, end)
        if (value := cautions.value_of(own, held, trial.threshold) or 0) > held.error_share:
            shown = _time_kind(monitor).show_one
            yield {"start": shown(start), "end": shown(end), "value": value}
