"""Compares `dbscan_logistic` with oversampling, on sets with nine normal rows to a faulty one.

The argument is the reference data's folder. Training and test rows come from different runs.
"""

import sys
from pathlib import Path

import numpy as np
from imblearn.over_sampling import ADASYN, SMOTE, RandomOverSampler
from imblearn.pipeline import make_pipeline
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from study_residual import SKAB_SENSORS, matrix

from farwatch import DBSCANLogistic
from farwatch.formats.tennessee import TEST_ONSET
from farwatch.tuning.tennessee import FAULTS, threshold_for

FAULTY_ROWS = 100


def methods(seed):
    def logistic(*sampler):
        return make_pipeline(StandardScaler(), *sampler, LogisticRegression(max_iter=1000))

    return {
        "logistic regression": logistic(),
        "random oversampling": logistic(RandomOverSampler(random_state=seed)),
        "SMOTE": logistic(SMOTE(random_state=seed)),
        "ADASYN": logistic(ADASYN(random_state=seed)),
        "`dbscan_logistic`": DBSCANLogistic(),
    }


def draw(random, normal, faulty):
    rows = [random.permutation(normal)[: 9 * FAULTY_ROWS], random.permutation(faulty)[:FAULTY_ROWS]]
    return np.vstack(rows), np.repeat([0, 1], [len(part) for part in rows])


def tennessee(data):
    """One set for each fault."""
    early, late = np.array_split(matrix(data / "tep/healthy.parquet"), 2)
    for fault in FAULTS:
        random = np.random.default_rng(fault)
        training, test = (matrix(data / f"tep/raw/d{fault:02}{end}.dat") for end in ("", "_te"))
        yield draw(random, early, training), draw(random, late, test[TEST_ONSET:])


def skab(data):
    """Ten random halvings of the files."""
    paths = sorted((data / "skab/raw").rglob("*.csv"))
    files = [matrix(path, [*SKAB_SENSORS, "anomaly"]) for path in paths]
    for seed in range(10):
        random = np.random.default_rng(seed)
        halves = np.array_split(random.permutation(len(files)), 2)
        rows = [np.vstack([files[at] for at in half]) for half in halves]
        yield [draw(random, r[r[:, -1] == 0, :-1], r[r[:, -1] == 1, :-1]) for r in rows]


def judge(method, training, test):
    try:
        method.fit(*training)
    except RuntimeError, ValueError:  # ADASYN, where no faulty row has a normal neighbour
        method = methods(0)["logistic regression"].fit(*training)
    x, y = test
    predicted, scores = method.predict(x), method.decision_function(x)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        y, predicted, average="binary", zero_division=0
    )
    fdr = (scores[y == 1] > threshold_for(scores[y == 0], 0.01)).mean()
    return precision, recall, metrics.accuracy_score(y, predicted), f1, fdr


def main(data):
    print("| Data | Method | Precision | Recall | Accuracy | F1 | FDR at 1% FAR |")
    for title, sets in (("SKAB", skab(data)), ("Tennessee Eastman", tennessee(data))):
        results = [
            [judge(method, *pair) for method in methods(seed).values()]
            for seed, pair in enumerate(sets)
        ]
        for name, means in zip(methods(0), np.mean(results, axis=0), strict=True):
            print(f"| {title} | {name} | {' | '.join(f'{mean:.3f}' for mean in means)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
