"""FAR, FDR and MAR as river metrics. An undefined rate is NaN, where river's own give 0.

>>> from river import utils
>>> far = utils.Rolling(FAR, window_size=3)
>>> for is_faulty, alarm in [(False, True), (False, True), (True, True), (False, False)]:
...     far.update(is_faulty, alarm)
>>> far.get()
0.5
"""

import math
from typing import Any, ClassVar

from river import base, metrics

from farwatch.core.rates import Confusion


class _Rate(metrics.base.BinaryMetric):  # type: ignore[misc]
    _rate: ClassVar[str]

    def get(self) -> float:
        # `update` files every sample under True or False, whatever `pos_val` is.
        cells = self.cm
        counts = Confusion(
            tp=cells[True][True],
            fp=cells[False][True],
            fn=cells[True][False],
            tn=cells[False][False],
        )
        value: float | None = getattr(counts, self._rate)
        return math.nan if value is None else value

    @property
    def bigger_is_better(self) -> bool:
        return self._rate == "fdr"

    def works_with(self, model: Any) -> bool:
        last_step = list(model.steps.values())[-1] if hasattr(model, "steps") else model
        return bool(super().works_with(model) or isinstance(last_step, base.AnomalyFilter))


class FAR(_Rate):
    """False alarm rate: FP / (FP + TN)."""

    _rate = "far"


class FDR(_Rate):
    """Fault detection rate: TP / (TP + FN)."""

    _rate = "fdr"


class MAR(_Rate):
    """Missed alarm rate: FN / (TP + FN)."""

    _rate = "mar"
