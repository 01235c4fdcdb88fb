"""From sensor columns to score columns.

Every sum runs in a fixed order, one row's apart from another's, so that scores do not depend by a
single bit on how rows were batched.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from farwatch.config import Config
from farwatch.config.scorers import Scorer as Settings
from farwatch.scorers import modelfile
from farwatch.scorers.base import Scorer
from farwatch.scorers.modelfile import Model

# By type. Each is imported on first use, since some need SciPy, scikit-learn or river.
_FITTERS = {
    "pca": "pca",
    "cva": "cva",
    "residual": "predictors",
    "likelihood_ratio": "likelihood",
    "dbscan_logistic": "pairwise",
}
_SCORERS = {
    "pca": "projection.Projection",
    "cva": "projection.Projection",
    "residual": "residual.Residual",
    "likelihood_ratio": "likelihood.LikelihoodRatio",
    "dbscan_logistic": "pairwise.PairwiseVote",
    "river": "online.Online",
}


def _find(path: str) -> Any:
    module, name = path.split(".")
    return getattr(import_module(f"{__name__}.{module}"), name)


def fitter(kind: str) -> Any:
    """A function from `Training` and the scorer's settings to the model's arrays."""
    return _find(f"{_FITTERS[kind]}.fit")


def of_model(model: Model) -> Scorer:
    scorer: Scorer = _find(_SCORERS[model.type])(model)
    return scorer


def load(config: Config, wanted: Mapping[str, Settings]) -> dict[str, Scorer]:
    return {
        name: _find(_SCORERS["river"])(settings)
        if settings.type == "river"
        else of_model(modelfile.read(config, name))
        for name, settings in wanted.items()
    }
