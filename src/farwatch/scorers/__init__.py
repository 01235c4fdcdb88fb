"""From sensor columns to score columns.

Every sum runs in a fixed order, one row's apart from another's, so that scores do not depend by a
single bit on how rows were batched.
"""

from collections.abc import Mapping

from farwatch.config import Config
from farwatch.config.scorers import Scorer as Settings
from farwatch.scorers import modelfile
from farwatch.scorers.base import Scorer, Training
from farwatch.scorers.model import Arrays, Model
lazy from farwatch.scorers import (
    cva,
    dbscan,
    likelihood,
    online,
    pairwise,
    pca,
    predictors,
    projection,
    residual,
)


def fit(training: Training, settings: Settings) -> Arrays:
    """The arrays of a new model."""
    match settings.type:
        case "pca":
            return pca.fit(training, settings)
        case "cva":
            return cva.fit(training, settings)
        case "residual":
            return predictors.fit(training, settings)
        case "likelihood_ratio":
            return likelihood.fit(training, settings)
    return dbscan.fit(training, settings)


def of_model(model: Model) -> Scorer:
    match model.type:
        case "pca" | "cva":
            return projection.Projection(model)
        case "residual":
            return residual.Residual(model)
        case "likelihood_ratio":
            return likelihood.LikelihoodRatio(model)
    return pairwise.PairwiseVote(model)


def load(config: Config, wanted: Mapping[str, Settings]) -> dict[str, Scorer]:
    return {
        name: online.Online(settings)
        if settings.type == "river"
        else of_model(modelfile.read(config, name))
        for name, settings in wanted.items()
    }
