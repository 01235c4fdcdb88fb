"""The rates of a confusion matrix. One with an empty denominator is None, never 0."""

from typing import NamedTuple


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


class Confusion(NamedTuple):
    """
    >>> counts = Confusion(tp=0, fp=1, fn=0, tn=3)
    >>> counts.far, counts.fdr
    (0.25, None)
    """

    tp: float = 0
    fp: float = 0
    fn: float = 0
    tn: float = 0

    @property
    def far(self) -> float | None:
        return share(self.fp, self.fp + self.tn)

    @property
    def fdr(self) -> float | None:
        return share(self.tp, self.tp + self.fn)

    @property
    def mar(self) -> float | None:
        return share(self.fn, self.tp + self.fn)

    @property
    def specificity(self) -> float | None:
        return share(self.tn, self.fp + self.tn)

    @property
    def precision(self) -> float | None:
        return share(self.tp, self.tp + self.fp)

    @property
    def accuracy(self) -> float | None:
        return share(self.tp + self.tn, sum(self))

    @property
    def f1(self) -> float | None:
        return share(2 * self.tp, 2 * self.tp + self.fp + self.fn)
