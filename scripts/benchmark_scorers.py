"""Times `pca` and `residual` on 52 simulated sensors, beside scikit-learn doing PCA's sums."""

import tempfile
import timeit
from pathlib import Path

import numpy as np
from scipy.signal import lfilter
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import farwatch

SENSORS, COMPONENTS = 52, 11


def plant(rows):
    random = np.random.default_rng(0)
    causes = lfilter([1], [1, -0.9], random.normal(size=(rows, 15)), axis=0)
    return causes @ random.normal(size=(15, SENSORS)) + random.normal(size=(rows, SENSORS))


def table(rows):
    return {f"x{at}": np.ascontiguousarray(column) for at, column in enumerate(rows.T)}


def measure(rows, folder):
    training, test = np.split(plant(2000 + rows), [2000])
    scaler = StandardScaler().fit(training)
    pca = PCA(COMPONENTS).fit(scaler.transform(training))

    def peer():
        z = scaler.transform(test)
        along = pca.transform(z)
        z -= pca.inverse_transform(along)
        return (along**2) @ (1 / pca.explained_variance_), np.einsum("ij,ij->i", z, z)

    jobs, columns = {"scikit-learn, T2 and Q": peer}, table(test)
    for name, settings in {"pca": {"components": COMPONENTS}, "residual": {}}.items():
        config = {
            "scorers": {name: {"type": name, "model": str(folder / f"{name}.npz"), **settings}},
            "monitors": {f"{name}.score": {"threshold": 1}},
        }
        farwatch.fit(config, table(training))
        engine = farwatch.Engine.from_config(config)
        jobs[f"`{name}`, `score`"] = lambda config=config: farwatch.score(config, columns)
        jobs[f"`{name}`, `update_many`"] = lambda engine=engine: engine.update_many(columns)
    # scikit-learn scales by the population's spread, and the textbooks by the sample's.
    ours, (t2, q) = jobs["`pca`, `score`"](), peer()
    np.testing.assert_allclose([ours["pca.t2"], ours["pca.q"]], [t2, q * 1999 / 2000], rtol=1e-8)
    return {name: rows / min(timeit.repeat(job, number=1, repeat=4)) for name, job in jobs.items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sizes = (1000, 50_000, 1_000_000)
        results = [measure(rows, Path(folder)) for rows in sizes]
    print("| Million rows a second |", " | ".join(f"{rows:,} rows" for rows in sizes), "|")
    for name in results[0]:
        print(f"| {name} |", " | ".join(f"{rates[name] / 1e6:.2f}" for rates in results), "|")
