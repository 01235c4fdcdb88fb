"""The header of a model file. docs/formats.md lists the arrays beside it."""

from typing import Literal, TypedDict

from farwatch.storage.checking import Int
from farwatch.storage.streams import TimeKind

FORMAT = 2
FITTED_WITH = ("components", "lags", "confidence", "gaussians", "adapt_over")


class Header(TypedDict):
    format: Literal[1, 2]
    type: Literal["residual", "pca", "cva", "likelihood_ratio", "dbscan_logistic"]
    columns: list[str]
    left_out: dict[str, str]
    settings: dict[str, str]
    """The scorer's settings that `FITTED_WITH` names, as text."""
    rows: int
    incomplete_rows: int
    clock: TimeKind
    usual_step: Int
    long_step: Int
