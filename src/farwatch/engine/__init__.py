"""The one path that every row takes: columns, ground truth, core, alerts and the report."""

from farwatch.engine.engine import Engine
from farwatch.engine.shapes import Alert, Report

__all__ = ["Alert", "Engine", "Report"]
