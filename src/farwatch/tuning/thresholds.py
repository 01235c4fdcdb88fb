"""`calibrate`: the settings that hold a limit, what they cost, and how far to trust them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from farwatch.config import Config, ConfigSource, load_config
from farwatch.config.values import proper_rate
from farwatch.core import calibration, recommender, stability
from farwatch.core.advice import Advice, Obstacle, advise, try_later
from farwatch.core.metrics import ERROR_RATES
from farwatch.core.scored import ScoredSamples
from farwatch.core.specs import Constraint, Span
from farwatch.errors import FarwatchError, InputError
from farwatch.formats import files
from farwatch.replay import Data, Progress, replay
from farwatch.tuning import findings, search
from farwatch.tuning.calibrated import Calibrated, Calibration, Performance
from farwatch.tuning.scores import Gathered, gather
lazy from farwatch.tuning import rewriting

_USUAL_FAR = Constraint("far", "far", Fraction(1, 100), Span(1))
_WAYS_OUT = {
    Obstacle.NO_LIMIT: ". Give --far or --mar",
    Obstacle.ZERO_LIMIT: ". Give --far or --mar",
    Obstacle.READY_MADE: ". --tune looks for delays that do",
}


class _Asked(NamedTuple):
    limits: list[Constraint]
    confidence: float
    independent: bool
    zone: str


def calibrate(
    config: ConfigSource,
    data: Data,
    *,
    far: float | str | None = None,
    mar: float | str | None = None,
    confidence: float | str = 0.95,
    independent: bool = False,
    tune: bool = False,
    write: bool = False,
    faults: Data = None,
    start: object = None,
    end: object = None,
    progress: Progress = lambda *_: None,
) -> Calibration:
    """What `farwatch calibrate --json` gives. Without `far` or `mar`, the config's limits apply."""
    if far is not None and mar is not None:
        raise FarwatchError("hold either FAR or MAR to a limit, not both")
    if write and not isinstance(config, str | PathLike):
        raise FarwatchError("`write` needs the path of a config file")
    limits = [
        Constraint(metric, metric, Fraction(str(proper_rate(metric, limit))), Span(1))
        for metric, limit in ((ERROR_RATES[0], far), (ERROR_RATES[1], mar))
        if limit is not None
    ]
    settings = load_config(config, faults=faults).within(start, end)
    asked = _Asked(
        limits, proper_rate("confidence", confidence), independent, settings.input.timezone
    )
    logs = files.logs_of([data], settings.fault_file)
    gathered, notes = gather(settings, logs, progress)
    if tune:
        steps, total = count(1), 2 * search.STEPS * len(gathered)
        monitors = [
            _tune(m, asked, lambda: progress("Tuning", next(steps) / total)) for m in gathered
        ]
    else:
        monitors = [_calibrate(monitor, asked) for monitor in gathered]
    if not any(monitor["has_answer"] for monitor in monitors):
        raise InputError(
            "\n".join(f"monitor {m['monitor']!r}: {m['problem']}." for m in monitors[:20])
        )
    if tune:
        _add_replays(settings, logs, gathered, monitors, asked, progress)
    result: Calibration = {"monitors": monitors, "confidence": asked.confidence, "notes": notes}
    if write and isinstance(config, str | PathLike):
        keys = {monitor.spec.name: monitor.key for monitor in gathered}
        result["written"] = rewriting.write(Path(config), monitors, keys, with_delays=tune)
    return result


def _calibrate(monitor: Gathered, asked: _Asked) -> Calibrated:
    limits = asked.limits or recommender.leading_limits(monitor)
    advice = advise(monitor, limits, asked.confidence, asked.independent)
    if isinstance(advice, Obstacle):
        return findings.unanswered(monitor, advice.value + _WAYS_OUT.get(advice, ""))
    return _described(monitor, limits, advice, asked)


def _described(
    monitor: Gathered, limits: Sequence[Constraint], advice: Advice, asked: _Asked
) -> Calibrated:
    if asked.independent and not advice.found.is_assured:
        needed = calibration.samples_needed(monitor.error_share(limits[0]), asked.confidence)
        return findings.unanswered(
            monitor,
            f"its limit judges {advice.found.samples} samples, and {needed} are needed for "
            f"{100 * asked.confidence:g}% confidence. Use a longer log or a lower --confidence",
        )
    return findings.answered(monitor, limits, advice, asked.confidence, asked.zone)


def _tune(monitor: Gathered, asked: _Asked, on_step: Callable[[], None]) -> Calibrated:
    """With a FAR limit in any case, or an alarm that never turns off would win."""
    replaced = {constraint.kind.truth for constraint in asked.limits}
    own = [c for c in monitor.spec.constraints if not (c.kind.is_rate and c.kind.truth in replaced)]
    every = [*asked.limits, *own]
    every += [] if any(c.metric == "far" for c in every) else [_USUAL_FAR]
    monitor = replace(monitor, spec=replace(monitor.spec, constraints=tuple(every)))
    held = (limits := recommender.leading_limits(monitor))[0]
    if not (held.error_limit and len(monitor.normal)):
        return _calibrate(monitor, asked._replace(limits=limits))

    def early(scored: Gathered) -> ScoredSamples:
        return scored.only(is_early, end=cut or 0)

    cut = stability.middle(monitor, held)
    is_early = monitor.normal_times < (cut or 0)
    searching = search.Search(monitor, limits, asked.confidence, asked.independent)
    best, *earlier = searching.best([lambda whole: whole, *[early] * (cut is not None)], on_step)
    if best is None:
        return findings.unanswered(monitor, "no delays bring its false alarms within their limit")
    tuned, found, trial, episode = monitor.under(best.spec), best.found, None, None
    for setting in filter(None, earlier):
        if both := stability.halves(monitor.under(setting.spec), held):
            trial = try_later(*both, held, setting.found)
    if searching.is_ready_made:
        errors = int(tuned.curve.counts(found.threshold).fp)
        reached = calibration.confidence_in(
            errors, found.samples, held.error_share, found.inflation
        )
        found = found._replace(confidence=min(reached, asked.confidence))
    else:
        found = found._replace(threshold=tuned.curve.shortest(found.threshold))
        episode = stability.decisive_episode(
            tuned, limits, found, asked.confidence, asked.independent
        )
    is_deaf = tuned.curve.counts(found.threshold).fdr == 0
    entry = _described(tuned, limits, Advice(found, trial, episode, is_deaf), asked)
    if searching.is_ready_made:
        entry["threshold"] = monitor.spec.threshold
    return entry


def _add_replays(
    config: Config,
    logs: list[files.Log],
    gathered: list[Gathered],
    entries: list[Calibrated],
    asked: _Asked,
    progress: Progress,
) -> None:
    """Before and after, by the engine. With no threshold yet, before is the plain choice."""
    monitors = {}
    for at, (monitor, entry) in enumerate(zip(gathered, entries, strict=True)):
        old = {"score": monitor.spec.score, "constraints": (), "threshold": monitor.spec.threshold}
        if old["threshold"] is None and entry["threshold"] is not None:
            held = [replace(_USUAL_FAR, limit=Fraction(str(entry["limit"])))]
            old["threshold"] = recommender.recommend(monitor, held, asked.confidence).threshold
        if entry["has_answer"]:
            new: dict[str, Any] = {"threshold": entry["threshold"], "deadband": entry["deadband"]}
            new |= {
                "on_delay": Span(int(entry["on_delay"])),
                "off_delay": Span(int(entry["off_delay"])),
            }
            given = config.monitors[monitor.key]
            monitors[f"{at} before"] = given.model_copy(update=old)
            monitors[f"{at} after"] = given.model_copy(update=old | new)
    report = replay(config.model_copy(update={"monitors": monitors}), logs, progress).report()
    for replayed in report["monitors"]:
        place, _, side = replayed["monitor"].partition(" ")
        figures: Any = {**replayed["total"], **replayed["detection"]}
        entries[int(place)][side] = {key: figures[key] for key in Performance.__annotations__}  # type: ignore[literal-required]
