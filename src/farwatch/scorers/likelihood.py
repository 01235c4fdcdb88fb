"""The log of the ratio of the faulty density to the normal one.

By Neyman and Pearson's lemma no score detects more at the same FAR, if the densities are right.
Each is a mixture of Gaussians. The faulty one has its own for each fault, weighted by its rows.
"""

from collections.abc import Iterator, Sequence

import numpy as np
lazy from sklearn.mixture import GaussianMixture

from farwatch.config.scorers import Scorer as Settings
from farwatch.scorers.base import Flags, Floats, Scorer, Training, at_most
from farwatch.scorers.model import Arrays, Model
from farwatch.scorers.sums import affine

LEAST_VARIANCE = 1e-6
"""As a share of a normal sensor's. A stuck or duplicated sensor would make a density infinite."""
_MOST_MIXTURE_ROWS = 50_000


def fit(training: Training, settings: Settings) -> Arrays:
    training.check_size(5)
    least = settings.gaussians * (len(training.values) + 2)
    counts = np.bincount(training.faults)
    training.require(int(counts[0]), least)
    training.require(int(counts[1:].sum()), least, "faulty rows")
    # Faults with too few rows for a density of their own share one, or else all faults do.
    is_rare = counts < least
    if 0 < counts[is_rare].sum() < least:
        is_rare[1:] = True
    groups = np.where(is_rare[training.faults], len(counts), training.faults)
    whitening, offsets, log_weights, is_faulty = [], [], [], []
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        share = len(rows) / counts[1:].sum() if group else 1.0
        for weight, mean, covariance in _gaussians(training.values, rows, settings.gaussians):
            variances, directions = np.linalg.eigh(covariance)
            variances = np.maximum(variances, LEAST_VARIANCE)
            whitening.append((directions / np.sqrt(variances)).T)
            offsets.append(-whitening[-1] @ mean)
            log_weights.append(np.log(share * weight) - np.log(variances).sum() / 2)
            is_faulty.append(int(group > 0))
    arrays = {"whitening": whitening, "offsets": offsets, "log_weights": log_weights}
    return {name: np.array(a) for name, a in (*arrays.items(), ("is_faulty", is_faulty))}


def _gaussians(
    values: Floats, rows: np.ndarray, count: int
) -> Iterator[tuple[float, Floats, Floats]]:
    if count == 1:
        own = values[:, rows]
        yield 1.0, own.mean(axis=1), np.atleast_2d(np.cov(own))
        return
    mixture = GaussianMixture(count, reg_covar=LEAST_VARIANCE, n_init=3, random_state=0)
    mixture.fit(values[:, at_most(rows, _MOST_MIXTURE_ROWS)].T)
    yield from zip(mixture.weights_, mixture.means_, mixture.covariances_, strict=True)


class LikelihoodRatio(Scorer):
    def __init__(self, model: Model) -> None:
        self.model = model
        self._standard = model.shaped(mean="d", scale="d")
        self._parts = model.shaped(whitening="gdd", offsets="gd", log_weights="g", is_faulty="g")
        model.check(set(self._parts[-1]) == {0, 1})

    def score(self, _: Floats, __: Sequence[str], values: Floats, ___: Flags) -> Floats:
        densities = np.full((2, values.shape[1]), -np.inf)
        for whitening, offsets, log_weight, is_faulty in zip(*self._parts, strict=True):
            distance = sum(
                line * line for line in affine(whitening, offsets, values, *self._standard)
            )
            own = densities[int(is_faulty)]
            np.logaddexp(own, log_weight - distance / 2, out=own)
        return np.diff(densities, axis=0)
