"""The history of the monitors' settings, so that each row stays judged by those of its time."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, replace
from fractions import Fraction
from functools import cache
from typing import Any

from farwatch.core.metrics import ACTIVATIONS
from farwatch.core.specs import MonitorSpec, Per, Span
from farwatch.daemon.store import Store
from farwatch.daemon.store.samples import SampleStore
from farwatch.daemon.store.units import UnitRecord
from farwatch.engine import saving
from farwatch.formats.times import TimeKind
from farwatch.report import formatting
from farwatch.scorers.base import Scorer
from farwatch.storage import settings as stored
from farwatch.storage.checking import checked
from farwatch.storage.state import Change, Difference

MOST_DIFFERENCES = 1000


class SettingsHistory:
    def __init__(self, store: Store, samples: SampleStore) -> None:
        self._store, self._samples = store, samples
        self.last_change = store.changes.last()
        self.change = cache(store.changes.get)
        self.spec = cache(self._spec)
        self._earlier = cache(self._merged)
        self._monitors_kept = -1

    def current(self, only: str | None = None) -> dict[str, MonitorSpec]:
        columns, has_dates = (
            self._samples.decoder.columns,
            self._samples.time_kind is TimeKind.DATES,
        )
        return {
            r.name: columns.spec(r, has_dates) for r in columns.readers if only in (None, r.name)
        }

    def of(self, monitor: str) -> MonitorSpec | None:
        return self.current(monitor).get(monitor)

    def earlier(self, unit: UnitRecord, turn: int) -> Mapping[str, MonitorSpec]:
        """The settings in force after one of the unit's turns, where they are not the config's."""
        return self._earlier(tuple(t.change for t in unit.turns if t.serial > turn and t.change))

    def add_turns(self, unit: UnitRecord) -> list[str]:
        """For the changes that the unit has not met yet. Returns the monitors that they added."""
        added = []
        for serial in range(unit.last_change + 1, self.last_change + 1):
            unit.add_turn(serial)
            added += self.change(serial)["added"]
        unit.last_change = self.last_change
        return added

    def compare(self, scorers: Mapping[str, Scorer]) -> Change | None:
        """Stores how the config differs from the last one, if it does."""
        then, now = self._store.settings.get("monitors"), self.current()
        if then is None:
            return None
        earlier = {n: s for n, s in then.items() if n not in now or s != saving.settings(now[n])}
        differences = [
            difference
            for name, settings in earlier.items()
            for difference in _differences(name, self.spec(name, settings), now.get(name))
        ]
        new = [name for name in now if name not in then]
        differences += (_difference(name, "monitor", None, "added") for name in new)
        models, outputs = (
            self._store.settings.get("models", {}),
            self._samples.decoder.columns.outputs,
        )
        for name, spec in now.items():
            scorer = outputs.get(spec.score, "")
            before, after = models.get(scorer), _models(scorers).get(scorer)
            if before and after and before != after:
                differences.append(_difference(name, "model", before, after))
        if not (earlier or differences):
            return None
        change: Change = {
            "earlier": earlier,
            "added": [name for name in new if now[name].score in self._samples.columns.codes],
            "differences": differences[:MOST_DIFFERENCES],
        }
        self._store.changes.add(change)
        self.last_change += 1
        return change

    def keep(self, scorers: Mapping[str, Scorer]) -> None:
        """Stores the config's settings, and those of the monitors that its patterns have found."""
        count = len(self._samples.decoder.columns.readers)
        if self._samples.time_kind is None or count == self._monitors_kept:
            return
        specs = self.current()
        for text in {stored.to_text(spec) for spec in specs.values()}:
            self._store.changes.keep_text(text)
        monitors = {name: saving.settings(spec) for name, spec in specs.items()}
        for key, value in (("monitors", monitors), ("models", _models(scorers))):
            if self._store.settings.get(key) != value:
                self._store.settings.set(key, value)
        self._monitors_kept = count

    def _merged(self, changes: Iterable[int]) -> dict[str, MonitorSpec]:
        found: dict[str, MonitorSpec] = {}
        for serial in changes:
            for name, settings in self.change(serial)["earlier"].items():
                if name not in found and (spec := self.spec(name, settings)):
                    found[name] = spec
        return found

    def _spec(self, name: str, settings: str) -> MonitorSpec | None:
        digest, _, score = settings.partition(" ")
        if (text := self._store.changes.text_of(digest)) is None:
            return None
        named = stored.from_text(text) | {"name": name, "score": score}
        spec = checked(MonitorSpec, named, f"the stored settings {digest}")
        grid = self._samples.decoder.input.resample  # which never changes
        return replace(spec, grid=grid.every if grid and spec.on_delay == 1 else 0)


def _models(scorers: Mapping[str, Scorer]) -> dict[str, str]:
    return {name: scorer.model.digest for name, scorer in scorers.items() if scorer.model}


def _differences(
    name: str, old: MonitorSpec | None, new: MonitorSpec | None
) -> Iterator[Difference]:
    if old is None or new is None:
        yield _difference(name, "monitor", None, "changed" if new else "removed")
        return
    before, after = _flat(old), _flat(new)
    limits = {c.name for c in old.constraints} ^ {c.name for c in new.constraints}
    for key in before | after:
        # Of a constraint that came or went, the limit says enough.
        is_detail = any(key.startswith(f"{own}.") and key != f"{own}.limit" for own in limits)
        if before.get(key) != after.get(key) and not is_detail:
            yield _difference(name, key, before.get(key), after.get(key))


def _flat(spec: MonitorSpec) -> dict[str, Any]:
    flat = {
        f.name: getattr(spec, f.name) for f in fields(spec) if f.name not in ("constraints", "grid")
    }
    for side in ("on", "off"):
        wait = flat.pop(f"{side}_wait")
        flat[f"{side}_delay"] = Span(wait, is_duration=True) if wait else flat[f"{side}_delay"]
    for c in spec.constraints:
        flat |= {f"{c.name}.{f.name}": getattr(c, f.name) for f in fields(c)}
        if c.kind.follows == ACTIVATIONS:
            flat[f"{c.name}.limit"] = formatting.measure(c, c.shown_limit)
    return flat


def _difference(monitor: str, setting: str, before: Any, after: Any) -> Difference:
    return {
        "monitor": monitor,
        "setting": setting,
        "before": _shown(before),
        "after": _shown(after),
    }


def _shown(value: Any) -> Any:
    match value:
        case Span():
            return formatting.span(value)
        case Fraction():
            return formatting.percent(float(value))
        case Per():
            return value.name.lower()
        case tuple():
            return ", ".join(value)
    return value
