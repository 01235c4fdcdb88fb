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

from farwatch.errors import ConfigError, FarwatchError, InputError, OutOfOrderError

# Numba, Arrow and river together take over a second to import.
lazy from farwatch.compat.metrics import FAR, FDR, MAR
lazy from farwatch.engine import Alert, Engine, Report
lazy from farwatch.replay import replay_logs
lazy from farwatch.report.notebook import show, tables
lazy from farwatch.scorers.dbscan import DBSCANLogistic
lazy from farwatch.tuning.comparison import compare
lazy from farwatch.tuning.curves import roc
lazy from farwatch.tuning.fitting import fit
lazy from farwatch.tuning.probing import probe
lazy from farwatch.tuning.ruletests import run_tests
lazy from farwatch.tuning.sensors import score
lazy from farwatch.tuning.thresholds import calibrate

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
    "compare",
    "fit",
    "probe",
    "replay_logs",
    "roc",
    "run_tests",
    "score",
    "show",
    "tables",
]


def __dir__() -> list[str]:
    return __all__
