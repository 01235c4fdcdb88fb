"""The scikit-learn estimator behind `dbscan_logistic`."""

import math
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cluster import DBSCAN
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances, pairwise_distances_argmin
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from farwatch.config.scorers import Scorer as Settings
from farwatch.scorers.base import Floats, Training, at_most
from farwatch.scorers.model import Arrays
from farwatch.scorers.pairwise import fold

_SEARCH_ROWS = 1500
_PAIR_ROWS = 50_000


class DBSCANLogistic(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """For a rare class: splits the common one into clusters of about its size, then votes.

    `fault` is the rare class's label, by default that of the smaller class. `C` is each logistic
    regression's. `max_clusters` bounds k, since the work grows with its square.

    >>> x = np.random.default_rng(0).normal([[-9]] * 40 + [[9]] * 40 + [[0]] * 10)
    >>> DBSCANLogistic().fit(x, [0] * 80 + [1] * 10).predict([[-9], [0], [9]]).tolist()
    [0, 1, 0]
    """

    def __init__(self, fault: Any = None, C: float = 1.0, max_clusters: int = 30) -> None:
        self.fault, self.C, self.max_clusters = fault, C, max_clusters

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        if (kind := type_of_target(y)) != "binary":
            raise ValueError(f"Only binary classification is supported. The target is {kind}.")
        self.classes_, counts = np.unique(y, return_counts=True)
        if len(counts) < 2:
            raise ValueError("The target has only one class. It needs normal and faulty rows.")
        if self.fault is not None and self.fault not in self.classes_:
            raise ValueError(f"fault={self.fault!r} is not one of the classes {self.classes_}")
        rarer = self.classes_[int(counts[1] <= counts[0])]
        self.fault_ = rarer if self.fault is None else self.fault
        is_normal = y != self.fault_
        wanted = min(math.ceil(is_normal.sum() / (~is_normal).sum()), self.max_clusters)
        clusters = _split(MinMaxScaler().fit_transform(X[is_normal]), wanted)
        self.n_clusters_ = int(clusters.max()) + 1
        classes = np.full(len(y), self.n_clusters_)
        classes[is_normal] = clusters

        scaler = StandardScaler().fit(X)
        z, fitted = scaler.transform(X), []
        for pair in combinations(range(self.n_clusters_ + 1), 2):
            rows = np.concatenate([at_most(np.flatnonzero(classes == c), _PAIR_ROWS) for c in pair])
            # As a weight, since the name of the parameter differs between scikit-learn's versions.
            weights = np.full(len(rows), float(self.C))
            fitted.append(LogisticRegression(max_iter=1000).fit(z[rows], classes[rows], weights))
        self.pair_coef_ = np.vstack([pair.coef_ for pair in fitted]) / scaler.scale_
        intercepts = np.concatenate([pair.intercept_ for pair in fitted])
        self.pair_intercept_ = intercepts - self.pair_coef_ @ scaler.mean_
        return self

    def decision_function(self, X: Any) -> Floats:
        """Above 0 for `classes_[1]`, as scikit-learn has it."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        score = fold((X @ self.pair_coef_.T + self.pair_intercept_).T)
        return score if self.fault_ == self.classes_[1] else -score

    def predict(self, X: Any) -> NDArray[Any]:
        is_second = self.decision_function(X) > 0
        predicted: NDArray[Any] = self.classes_[is_second.astype(int)]
        return predicted


def _split(rows: Floats, wanted: int) -> NDArray[np.intp]:
    """Each row's cluster, in as near to `wanted` clusters as DBSCAN finds."""
    sample = rows[at_most(np.arange(len(rows)), _SEARCH_ROWS)]
    best, best_rank = np.zeros(len(sample), np.intp), (wanted - 1, len(sample))
    distances = pairwise_distances(sample)
    nearest = np.sort(distances, axis=1)
    for least in range(2, min(10, len(sample)) + 1) if wanted > 1 else ():
        # In many dimensions no two rows are within 0.9, and in few all are within 0.1.
        reach = nearest[:, least - 1]
        radii = {*np.arange(1, 10) / 10, *np.quantile(reach, [0.02, 0.05, *np.arange(1, 10) / 10])}
        for radius in sorted(r for r in radii if r > 0 and r >= reach.min()):
            found = DBSCAN(radius, min_samples=least, metric="precomputed").fit_predict(distances)
            count, is_noise = int(found.max()) + 1, found < 0
            if count and abs(count - wanted) <= best_rank[0]:
                # Dropping the noise would leave much of normal operation unknown to the vote.
                found[is_noise] = found[~is_noise][distances[is_noise][:, ~is_noise].argmin(axis=1)]
                rank = abs(count - wanted), int(np.bincount(found).max())
                if rank < best_rank:
                    best, best_rank = found, rank
            if count == 1 and not is_noise.any():
                break  # a wider radius changes nothing
    clusters = best if len(sample) == len(rows) else best[pairwise_distances_argmin(rows, sample)]
    renumbered: NDArray[np.intp] = np.unique_inverse(clusters).inverse_indices
    return renumbered


def fit(training: Training, _: Settings) -> Arrays:
    training.check_size(1)
    is_faulty = training.faults > 0
    for rows, what in ((~is_faulty, "normal rows"), (is_faulty, "faulty rows")):
        training.require(int(rows.sum()), 5, what)
    fitted = DBSCANLogistic(fault=True).fit(training.values.T, is_faulty)
    return {"coefficients": fitted.pair_coef_, "intercepts": fitted.pair_intercept_}
