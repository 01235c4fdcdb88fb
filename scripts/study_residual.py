"""Measures `residual` on Tennessee Eastman and SKAB. The argument is the data's folder."""

import sys
from pathlib import Path

import numpy as np

from farwatch import scorers
from farwatch.config import load_config
from farwatch.formats.tennessee import SENSORS, TEST_ONSET
from farwatch.tuning.fitting import train
from farwatch.tuning.sensors import score_with
from farwatch.tuning.tennessee import FAULTS, read, threshold_for

SKAB_SENSORS = [
    *("Accelerometer1RMS", "Accelerometer2RMS", "Current", "Pressure", "Temperature"),
    *("Thermocouple", "Voltage", "Volume Flow RateRMS"),
]
SKAB_TRAINING = 400


def matrix(path, columns=SENSORS):
    scores = read(path, columns).scores
    return np.column_stack([scores[column] for column in columns])


def fitted(training, kind="residual"):
    """A function from rows of sensors to their scores."""
    config = load_config({"scorers": {"s": {"type": kind}}})

    def table(rows):
        return {f"x{at}": column for at, column in enumerate(rows.T)}

    loaded = {"s": scorers.of_model(train(config, table(training))[0]["s"])}
    return lambda rows: score_with(config, loaded, table(rows))["s.score"]


def tennessee(data, noise_in_fit=0.0, noise_later=0.0):
    """Noise is Gaussian, as a share of each sensor's spread in the training run."""
    training, random = matrix(data / "tep/raw/d00.dat"), np.random.default_rng(0)

    def noisy(rows, share):
        return rows + share * training.std(axis=0) * random.normal(size=rows.shape)

    score = fitted(noisy(training, noise_in_fit))
    healthy = noisy(matrix(data / "tep/healthy.parquet"), noise_later)
    runs = [noisy(matrix(data / f"tep/raw/d{f:02}_te.dat"), noise_later) for f in FAULTS]
    threshold = threshold_for(score(healthy), 0.01)
    # Each fault is ended by going on with fault-free rows, a different stretch for each.
    ends = [healthy[2000 * at :][:500] for at in range(len(runs))]
    scores = np.array([score(np.vstack(pair)) for pair in zip(runs, ends, strict=True)])
    before, during, after = np.split(scores, [TEST_ONSET, len(runs[0])], axis=1)
    return {
        "threshold": threshold,
        "fdr": (during > threshold).mean(axis=1),
        "far": (before > threshold).sum() / np.isfinite(before).sum(),
        "lingers": np.append(after > threshold, np.zeros((len(runs), 1)), axis=1).argmin(axis=1),
    }


def skab(data, kind):
    """SKAB's own protocol: fit on each file's first rows, and judge the rest."""
    scores, labels = [], []
    for path in sorted((data / "skab/raw").rglob("*.csv")):
        rows = matrix(path, [*SKAB_SENSORS, "anomaly"])
        scores.append(fitted(rows[:SKAB_TRAINING, :-1], kind)(rows[:, :-1])[SKAB_TRAINING:])
        labels.append(rows[SKAB_TRAINING:, -1] > 0)
    return np.concatenate(scores), np.concatenate(labels)


def main(data):
    print("| Noise | Threshold | Mean FDR | Faults 3, 9, 15 | FAR | Lingers: median, most |")
    for name, *noise in (
        ("none", 0, 0),
        ("1% in every run", 0.01, 0.01),
        ("1% after the fit", 0, 0.01),
        ("0.3% after the fit", 0, 0.003),
    ):
        r = tennessee(data, *noise)
        hard = ", ".join(f"{r['fdr'][fault - 1]:.0%}" for fault in (3, 9, 15))
        print(
            f"| {name} | {r['threshold']:.2f} | {r['fdr'].mean():.1%} | {hard} | {r['far']:.1%} "
            f"| {np.median(r['lingers']):g}, {r['lingers'].max()} |"
        )
    print("\n| SKAB | Threshold | FAR | FDR | F1 |")
    for kind in ("residual", "pca"):
        scores, labels = skab(data, kind)
        for threshold in (1.0, threshold_for(scores[~labels], 0.1355)):
            alarms = scores > threshold
            f1 = 2 * (alarms & labels).sum() / (alarms.sum() + labels.sum())
            rates = f"{alarms[~labels].mean():.1%} | {alarms[labels].mean():.1%} | {f1:.2f}"
            print(f"| `{kind}` | {threshold:.3g} | {rates} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
