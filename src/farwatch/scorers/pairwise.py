"""One-vs-one logistic regression over the normal clusters and the fault, folded to two classes."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from farwatch.scorers.base import Flags, Floats, Scorer
from farwatch.scorers.model import Model
from farwatch.scorers.sums import affine


def classes_for(pairs: int) -> int:
    return (1 + math.isqrt(1 + 8 * pairs)) // 2


def fold(logits: Floats) -> Floats:
    """From each pair's log odds of its later class to a score that is above 0 if the fault wins.

    The fault is the last class. The score is its log odds against the nearest normal cluster.
    """
    classes = classes_for(len(logits))
    votes = np.zeros((classes, logits.shape[1]), np.int32)
    margin = np.full(logits.shape[1], np.inf)
    for odds, (earlier, later) in zip(logits, combinations(range(classes), 2), strict=True):
        votes[later] += odds > 0
        votes[earlier] += odds <= 0
        if later == classes - 1:
            margin = np.minimum(margin, odds)
    # The fault can lose to one cluster and still get the most votes.
    wins = votes[-1] > votes[:-1].max(axis=0)
    return np.where(wins, np.maximum(margin, 1e-12), margin)


class PairwiseVote(Scorer):
    def __init__(self, model: Model) -> None:
        self.model = model
        self._arrays = model.shaped(coefficients="pd", intercepts="p", mean="d", scale="d")
        pairs = len(self._arrays[0])
        model.check(pairs > 0 and classes_for(pairs) * (classes_for(pairs) - 1) == 2 * pairs)

    def score(self, _: Floats, __: Sequence[str], values: Floats, ___: Flags) -> Floats:
        coefficients, intercepts, mean, scale = self._arrays
        score = fold(affine(coefficients, intercepts, values, mean, scale))
        return np.stack([score, score > 0])
