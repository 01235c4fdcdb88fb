"""river's anomaly detectors. Each row is scored first, and learnt from unless it is in alarm."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from farwatch.config import pipelines
from farwatch.config.scorers import Scorer as Settings
from farwatch.core import alarm
from farwatch.core.rules import Rules
from farwatch.core.tables import Header
from farwatch.scorers.base import Flags, Floats, Scorer


@dataclass
class _Learner:
    pipeline: Any
    alarms: list[Any]
    rows: int = 0


class Online(Scorer):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.memory = max(10_000, settings.warm_up)
        specs = [m.spec("", "", False) for m in settings.monitors if m.threshold is not None]
        # Rows come without their times, so a delay that is a duration holds back no alarm.
        specs = [replace(spec, on_wait=0, off_wait=0) for spec in specs]
        self._rules = [Header.read(Rules(spec).header)[0] for spec in specs]

    def start(self) -> _Learner:
        alarms = [SimpleNamespace(alarm=False, run=0) for _ in self._rules]
        return _Learner(pipelines.build(self._settings.pipeline), alarms)

    def score(self, state: _Learner, columns: Sequence[str], values: Floats, _: Flags) -> Floats:
        target, scores = self._settings.target, []
        for row in values.T.tolist():
            features = dict(zip(columns, row, strict=True))
            given = {} if target is None else {"y": features.pop(target)}
            try:
                scores.append(self._step(state, features, given))
            except ArithmeticError, LookupError, ValueError:  # as when a reading is absurdly large
                scores.append(math.nan)
        return np.array([scores])

    def _step(self, state: _Learner, features: dict[str, float], given: dict[str, float]) -> float:
        score, is_in_alarm = math.nan, False
        if state.rows >= self._settings.warm_up:
            score = float(state.pipeline.score_one(features, **given))
            for rule, stream in (
                zip(self._rules, state.alarms, strict=True) if score == score else ()
            ):
                alarm.step(rule, stream, score, 0)
                # A run that is still waiting out its on-delay is as suspect as an alarm.
                is_in_alarm |= bool(stream.alarm or stream.run)
        state.rows += 1
        if not is_in_alarm:
            state.pipeline.learn_one(features, **given)
        return score
