"""Seeded random plants that reach into every corner of the config."""

import math
import random
from dataclasses import dataclass


@dataclass
class Plant:
    config: dict
    rows: list[dict]
    logged: list[tuple] | None

    def columns(self, rows=None):
        return {key: [row[key] for row in rows or self.rows] for key in self.rows[0]}


def random_plant(seed, folder):
    rng, more = random.Random(seed), random.Random(-seed - 1)

    def span(most, least=0):
        size = rng.randint(least, most)
        return rng.choice([size, f"{2 * size}s"])

    def constraint(name):
        metric = rng.choice(["far", "far", "mar", "mar", "fdr", "delay"])
        if more.random() < 0.15:
            limit = {"max": more.choice(["0", "0.3", "0.5"]), "window": more.randint(1, 4)}
            return {"name": name, "metric": "missed_faults", "false_alert_every": 10**15, **limit}
        if metric == "delay":
            return {"name": name, "metric": metric, "max": span(4)}
        limit = rng.choice(["0", "0.1", "0.25", "0.3", "0.5", "0.7"])
        options = {
            "window": span(40, 1),
            "min_samples": rng.randint(1, 12),
            "for": span(4),
            "keep_firing_for": span(6),
        }
        if metric != "far":
            options |= {"per": rng.choice(["all", "fault", "fault_window"]), "grace": span(3)}
        chosen = {key: value for key, value in options.items() if rng.random() < 0.5}
        bound = {"min" if metric == "fdr" else "max": limit}
        return {"name": name, "metric": metric, "false_alert_every": 10**15, **bound, **chosen}

    def monitor():
        return {
            "threshold": rng.randint(3, 7),
            "alarm_when": rng.choice(["above", "at_least", "below", "at_most"]),
            "on_delay": more.choice([*[rng.choice([1, 1, 2, 3])] * 4, "2s"]),
            "off_delay": more.choice([*[rng.choice([1, 1, 2, 3])] * 4, "3s"]),
            "deadband": rng.choice([0, 0, 1, 2]),
            "detects": rng.choice([["*"], ["*"], ["a", "b"], ["c*"]]),
            "window": span(30, 1),
            "constraints": [constraint(f"c{index}") for index in range(rng.randint(0, 4))],
        }

    units = [f"u{index}" for index in range(rng.randint(1, 3))]
    state = {unit: {"time": rng.randint(0, 20), "label": "0", "level": 5} for unit in units}
    has_fault_log = rng.random() < 0.5
    rows = []
    for index in range(rng.randint(20, 260)):
        unit = rng.choice(units)
        now = state[unit]
        now["time"] += rng.choice([0, 1, 1, 1, 1, 1, 2, 3, rng.choice([1, 40])])
        if index and rng.random() < 0.1:
            now["label"] = rng.choice(["0", "0", "0", "a", "b", "c1"])
        if rng.random() < 0.08:
            now["level"] = rng.choice([1, 3, 5, 7, 9])
        row = {"time": now["time"], "unit": unit}
        for name in "xy":
            row[name] = (
                math.nan if rng.random() < 0.06 else float(now["level"] + rng.randint(-3, 3))
            )
        if not has_fault_log:
            row["label"] = "" if index and rng.random() < 0.05 else now["label"]
        rows.append(row)

    config = {
        "input": {"time": "time", "time_format": "epoch_s", "unit": "unit"},
        "faults": {"recovery": span(4)} if rng.random() < 0.3 else {},
        "monitors": {"x": monitor(), "y": monitor()},
    }
    if not has_fault_log:
        config["input"]["label"] = "label"
        return Plant(config, rows, None)
    starts = rng.sample(range(max(row["time"] for row in rows) + 30), rng.randint(1, 10))
    logged = [
        (
            start,
            None if rng.random() < 0.05 else start + rng.randint(1, 50) * (more.random() > 0.15),
            rng.choice(["a", "a", "b", "c1", "ignore"]),
            rng.choice([None, *units]),
        )
        for start in starts
    ]
    if more.random() < 0.4:
        config["faults"]["lead"] = more.choice([more.randint(1, 6), f"{more.randint(1, 15)}s"])
        # Of several rows at an instant's own time, none is clearly the last before it.
        times = [row["time"] for row in rows]
        if any(start == end and times.count(start) > 1 for start, end, *_ in logged):
            config["faults"]["lead"] = "5s"
    lines = [",".join("" if cell is None else str(cell) for cell in window) for window in logged]
    (folder / "faults.csv").write_text("\n".join(["start,end,fault,unit", *lines]))
    config["faults"]["file"] = str(folder / "faults.csv")
    return Plant(config, rows, logged)
