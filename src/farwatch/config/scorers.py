"""The settings of a scorer, which turns sensor columns into score columns."""

from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import (
    PlainValidator,
    PrivateAttr,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from farwatch.config import pipelines, values
from farwatch.config.monitors import Monitor
from farwatch.config.section import Section, problem
from farwatch.config.values import Count, Rate, Text, Texts, Wait
from farwatch.core.specs import is_pattern, matches
from farwatch.errors import suggest

_OUTPUTS = {"pca": ("t2", "q"), "cva": ("t2", "q"), "dbscan_logistic": ("vote",)}
_APPLIES_TO = {
    "model": ("pca", "cva", "residual", "likelihood_ratio", "dbscan_logistic"),
    "components": ("pca", "cva"),
    "lags": ("pca", "cva"),
    "confidence": ("pca", "cva"),
    "adapt_over": ("residual",),
    "gaussians": ("likelihood_ratio",),
    "pipeline": ("river",),
    "target": ("river",),
    "warm_up": ("river",),
}


def _components(value: object, info: ValidationInfo) -> int | Fraction:
    written = values.text(value).strip()
    if info.data.get("type") == "pca" and (written.endswith("%") or written.startswith("0.")):
        return values.rate(written)
    if not (written.isdecimal() and int(written[:9])):
        share = ", or a share of the variance such as 90%" * (info.data.get("type") == "pca")
        raise ValueError(f"{written!r} is not a number of components{share}")
    return values.count(written)


_NUMBER = WithJsonSchema({"type": ["number", "string"]})
Components = Annotated[int | Fraction, PlainValidator(_components), _NUMBER]
Rows = Annotated[int, PlainValidator(lambda value: values.count(value, least=0)), _NUMBER]
Pipeline = Annotated[
    Any, PlainValidator(pipelines.checked), WithJsonSchema({"type": ["array", "object", "string"]})
]


class Scorer(Section):
    """Makes scores from sensors. Monitors read them as `NAME.score`."""

    type: Literal["residual", "pca", "cva", "river", "likelihood_ratio", "dbscan_logistic"]
    """The method. `residual` suits most plants."""
    columns: Texts = ("*",)
    """The sensors, as names or patterns. Default: every column that has no role in `input`."""
    model: Text | None = None
    """The file that `farwatch fit` writes. Default: `NAME.npz`."""
    components: Components | None = None
    """How many components `pca` or `cva` keeps, or a share of the variance for `pca`."""
    lags: Rows | None = None
    """Earlier rows that go with each row. Default: 0 for `pca`, 2 for `cva`."""
    confidence: Rate = Fraction(99, 100)
    """The level of the textbook limits. Default: `99%`."""
    adapt_over: Wait | None = None
    """Time, or rows, in which `residual` takes a change as normal. 0 is never. Default: `7d`."""
    gaussians: Count = 1
    """How many Gaussians make up the normal density, and each fault's."""
    pipeline: Pipeline = None
    """river classes, each a name or `{name: {parameters}}`, ending in an anomaly detector."""
    target: Text | None = None
    """The column that a river detector of one value, such as `GaussianScorer`, judges."""
    warm_up: Rows = 250
    """Rows that river learns from before its scores count."""

    _monitors: tuple[Monitor, ...] = PrivateAttr(())
    """Those that read it, as the user set them, whatever a copy of the config has instead."""

    @field_validator(*_APPLIES_TO, mode="before")
    @classmethod
    def _suits_the_type(cls, value: object, info: ValidationInfo) -> object:
        kind = info.data.get("type")
        if kind and kind not in _APPLIES_TO[str(info.field_name)]:
            raise ValueError(f"does not apply to {kind}. Remove it.")
        return value

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.columns:
            raise problem("needs at least one name or pattern", "columns")
        if not 0.5 <= self.confidence < 1:
            raise problem("must be at least 50% and below 100%, such as 99%", "confidence")
        if self.type == "river" and self.pipeline is None:
            raise problem(f"needs a `pipeline`, such as {pipelines.EXAMPLE}")
        if self.type == "river":
            self.warm_up = max(self.warm_up, pipelines.blind_rows(self.pipeline))
            for name in pipelines.columns_named(self.pipeline):
                if not any(name == c or matches(name, c) for c in self.columns):
                    hint = suggest(name, self.columns)
                    raise problem(f"names {name!r}, which is not in `columns`. {hint}", "pipeline")
                # Named, it must be in the log.
                self.columns += (name,) * (name not in self.columns)
        if self.type == "river" and pipelines.judges_one_value(self.pipeline):
            if self.target is None and len(self.columns) == 1 and not is_pattern(self.columns[0]):
                self.target = self.columns[0]
            if self.target is None:
                raise problem("its detector judges one value. Name that column in `target`.")
        elif self.target is not None:
            raise problem("this detector judges all its columns together. Remove it.", "target")
        return self

    @property
    def outputs(self) -> tuple[str, ...]:
        return ("score", *_OUTPUTS.get(self.type, ()))

    @property
    def is_supervised(self) -> bool:
        return self.type in ("likelihood_ratio", "dbscan_logistic")

    @property
    def names_drivers(self) -> bool:
        return self.type in ("pca", "cva", "residual")

    @property
    def monitors(self) -> tuple[Monitor, ...]:
        return self._monitors
