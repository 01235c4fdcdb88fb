"""Which detectors to keep, and why, in words that need no statistics."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from farwatch.engine import Report, ranking, shapes
from farwatch.report import formatting
from farwatch.report.formatting import count

MOST_KEPT = 3
MOST_NAMES = 6


def sentences(report: Report) -> list[str]:
    """Nothing where there is no choice to make."""
    ranked = sorted((m for m in report["monitors"] if m["rank"]), key=lambda m: m["rank"] or 0)
    if len(ranked) < 2:
        return []
    useless = {m["monitor"]: why for m in ranked if (why := _why_useless(m))}
    useful = [monitor for monitor in ranked if monitor["monitor"] not in useless]
    said = (
        list(_to_keep(useful, report)) if useful else ["None of these detectors is worth keeping."]
    )
    by_reason = defaultdict(list)
    for name, why in useless.items():
        by_reason[why].append(name)
    return said + [f"Drop or retune {_names(names)}: {why}." for why, names in by_reason.items()]


def _why_useless(monitor: shapes.Monitor) -> str | None:
    detection = monitor["detection"]
    if "dead" in monitor["findings"] and monitor["total"]["accuracy"] is None:
        return None if detection["detected"] else "no good score came"
    if detection["missed"] and not detection["detected"]:
        return "no fault was caught"
    if monitor["total"]["far"] == 1:
        return "the alarm never turns off"
    return "no better than luck" if detection["beats_chance"] is False else None


def _to_keep(useful: list[shapes.Monitor], report: Report) -> Iterator[str]:
    """The best, and then those that catch more of the remaining faults than their luck would."""
    streams = defaultdict(list)
    for stream in report["streams"]:
        streams[stream["monitor"]].append(stream)
    best, *others = useful
    detection = best["detection"]
    verb = "Keep" if detection["beats_chance"] else "Best so far is"
    yield (
        f"{verb} {best['monitor']}. It caught {detection['detected']:,} of "
        f"{count(detection['windows'], 'fault')}, where luck would catch "
        f"{detection['detected_by_chance']:,.0f}{_lead(detection)}{_price(detection)}."
        + " That is too few faults to be sure."
        * (not detection["beats_chance"])
    )
    covered: set[Hashable] = ranking.caught(streams[best["monitor"]])
    kept = 1
    for monitor in others:
        own, new = monitor["detection"], ranking.caught(streams[monitor["monitor"]]) - covered
        luck = own["detected_by_chance"] * max(1 - len(covered) / own["windows"], 0)
        if (
            kept < MOST_KEPT
            and own["beats_chance"]
            and len(new) - luck >= max(own["windows"] / 50, 1)
        ):
            yield f"Keep {monitor['monitor']} too. It caught {len(new):,} of the rest{_price(own)}."
            covered, kept = covered | new, kept + 1
    if (rest := len(useful) - kept) and detection["beats_chance"]:
        yield f"The {count(rest, 'other working detector')} would add few faults to that."


def _lead(detection: shapes.Detection) -> str:
    if not (detection["lead_beats_chance"] and detection["mean_lead_seconds"]):
        return ""
    early = formatting.lasting(detection["mean_lead_seconds"])
    return f", and warned of {detection['warned']:,} about {early} ahead"


def _price(detection: shapes.Detection) -> str:
    rate = detection["false_activations_per_day"]
    if not rate:
        return f", with {count(detection['false_activations'], 'false alarm')}"
    if rate < 1:
        return f", with a false alarm every {formatting.lasting(86_400 / rate)}"
    return f", with {formatting.per_day(rate)} false alarms a day"


def _names(names: list[str]) -> str:
    rest = len(names) - MOST_NAMES
    return ", ".join(names[:MOST_NAMES]) + (f" and {rest:,} more" if rest > 0 else "")
