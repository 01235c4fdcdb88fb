"""farwatch watches fault detectors.

>>> import farwatch
>>> engine = farwatch.Engine.from_config(
...     {"input": {"label": "fault"}, "monitors": {"T2": {"threshold": 10}}}
... )
>>> engine.update_many({"T2": [3, 12, 4, 5, 15], "fault": [0, 0, 0, 0, "leak"]})
[]
>>> engine.report()["streams"][0]["total"]["far"]
0.25
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from farwatch.errors import ConfigError, FarwatchError, InputError, OutOfOrderError

if TYPE_CHECKING:
    from farwatch.compat.metrics import FAR, FDR, MAR
    from farwatch.engine import Alert, Engine, Report
    from farwatch.replay import replay_logs
    from farwatch.scorers.dbscan import DBSCANLogistic
    from farwatch.tuning.curves import roc
    from farwatch.tuning.fitting import fit
    from farwatch.tuning.ruletests import run_tests
    from farwatch.tuning.sensors import score
    from farwatch.tuning.thresholds import calibrate

# Imported on first use: Numba, Arrow and river together take over a second.
_LAZY = {
    "engine": ("Alert", "Engine", "Report"),
    "replay": ("replay_logs",),
    "tuning.curves": ("roc",),
    "tuning.fitting": ("fit",),
    "tuning.sensors": ("score",),
    "scorers.dbscan": ("DBSCANLogistic",),
    "tuning.ruletests": ("run_tests",),
    "tuning.thresholds": ("calibrate",),
    "compat.metrics": ("FAR", "FDR", "MAR"),
}

__all__ = [
    "FAR",
    "FDR",
    "MAR",
    "Alert",
    "ConfigError",
    "DBSCANLogistic",
    "Engine",
    "FarwatchError",
    "InputError",
    "OutOfOrderError",
    "Report",
    "calibrate",
    "fit",
    "replay_logs",
    "roc",
    "run_tests",
    "score",
]


def __getattr__(name: str) -> Any:
    for module, names in _LAZY.items():
        if name in names:
            return getattr(import_module(f"farwatch.{module}"), name)
    raise AttributeError(f"module 'farwatch' has no attribute {name!r}")
