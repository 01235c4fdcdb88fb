"""river pipelines from plain data. Only public classes of river's learning modules can be named."""

import inspect
from contextlib import suppress
from importlib import import_module
from typing import Any

lazy from river import compose

from farwatch.errors import suggest

EXAMPLE = "[preprocessing.MinMaxScaler, anomaly.HalfSpaceTrees]"
# Others, such as `datasets` and `stream`, reach files and the network.
_MODULES = (
    *("anomaly", "compose", "feature_extraction", "linear_model", "neighbors", "optim"),
    *("optim.initializers", "optim.losses", "optim.schedulers", "preprocessing", "stats"),
    *("time_series", "tree"),
)
_NAMING = ("on", "by")
"""The parameters that name columns."""
_WORDS = {"true": True, "false": False}


def checked(steps: object) -> object:
    """river looks at most parameters only when it meets rows, so it is given a few."""
    pipeline, has_target = build(steps), judges_one_value(steps)
    try:
        with suppress(KeyError, IndexError, ArithmeticError):  # it may want the real columns
            for value in (1.0, 3.0, 2.0):
                given = {"y": value} if has_target else {}
                pipeline.learn_one({"x": value}, **given)
            pipeline.score_one({"x": 2.5}, **given)
    except (TypeError, AttributeError, NotImplementedError) as error:
        raise ValueError(f"river cannot run it: {error}") from None
    return steps


def judges_one_value(steps: object) -> bool:
    return "y" in inspect.signature(_detector(steps).score_one).parameters


def _detector(steps: object) -> Any:
    last = build(steps[-1] if isinstance(steps, list) else steps)
    while hasattr(last, "anomaly_detector"):  # a filter
        last = last.anomaly_detector
    return last


def columns_named(steps: object) -> list[str]:
    """Those of the log that it asks for by name. Later steps see what earlier ones have made."""
    names: list[str] = []
    for step in map(_instance, steps if isinstance(steps, list) else [steps]):
        is_choice = isinstance(step, compose.Select | compose.Discard)
        for named in (
            [sorted(step.keys)] if is_choice else [getattr(step, k, None) for k in _NAMING]
        ):
            names += [named] if isinstance(named, str) else named or ()
        if not (is_choice or type(step).__name__.endswith("Scaler")):
            break
    return names


def blind_rows(steps: object) -> int:
    """How many rows it must learn from before its scores mean anything."""
    last = _detector(steps)
    return last.window_size if type(last).__name__ == "HalfSpaceTrees" else 0


def build(steps: object) -> Any:
    """A new, untrained pipeline. Whatever takes a seed gets one, so that every run agrees."""
    if not steps:
        raise ValueError(f"needs river classes, such as {EXAMPLE}")
    *before, last = [_instance(step) for step in (steps if isinstance(steps, list) else [steps])]
    if not hasattr(last, "score_one"):
        raise ValueError(f"must end in an anomaly detector, not {type(last).__name__}")
    if odd := [step for step in before if not hasattr(step, "transform_one")]:
        raise ValueError(f"{type(odd[0]).__name__} is no transformer, so it cannot come first")
    return compose.Pipeline(*before, last) if before else last


def _instance(step: object) -> Any:
    if isinstance(step, dict) and len(step) == 1:
        ((name, given),) = step.items()
    elif isinstance(step, str):
        name, given = step, None
    else:
        raise ValueError("each step is a name, or `{name: {parameter: value}}`")
    kind = _class(name)
    ordered, named = given if isinstance(given, list) else [given] * bool(given), {}
    if isinstance(given, dict):
        ordered, named = [], {k: v if k in _NAMING else _value(v) for k, v in given.items()}
    elif kind not in (compose.Select, compose.Discard):  # a column may be called 101
        ordered = _value(ordered)
    parameters = inspect.signature(kind).parameters
    if "seed" in parameters:
        named.setdefault("seed", 0)
    try:
        return kind(*ordered, **named)
    except Exception as error:  # river refuses parameters with errors of every kind
        hint = "".join(suggest(key, parameters) for key in named if key not in parameters)
        raise ValueError(f"{name} refuses its parameters: {error}. {hint}") from None


def _class(name: str) -> Any:
    module, _, own = name.removeprefix("river.").rpartition(".")
    if module not in _MODULES:
        hint = suggest(module, _MODULES) if module else "Write it as anomaly.HalfSpaceTrees is."
        raise ValueError(f"{name!r} is not a class of river's that a config may name. {hint}")
    found = import_module(f"river.{module}")
    classes = [n for n in found.__all__ if inspect.isclass(getattr(found, n))]
    if own not in classes:
        raise ValueError(f"river.{module} has no class {own!r}. {suggest(own, classes)}")
    return getattr(found, own)


def _names_class(text: object) -> bool:
    return str(text).removeprefix("river.").rpartition(".")[0] in _MODULES


def _value(value: object) -> Any:
    if isinstance(value, list):
        return [_value(item) for item in value]
    if isinstance(value, dict):
        if len(value) == 1 and _names_class(next(iter(value))):
            return _instance(value)
        return {key: _value(item) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    if _names_class(value):
        return _instance(value)
    for number in (int, float):
        try:
            return number(value)
        except ValueError:
            continue
    return _WORDS.get(value.lower(), value)
