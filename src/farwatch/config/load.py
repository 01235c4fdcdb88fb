"""Checking a config, and telling every problem at once with its line and a way out."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import ErrorDetails

from farwatch.config.model import Config
from farwatch.config.tree import Location, Tree, read_mapping, read_yaml
from farwatch.errors import suggest

ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | Config
Schema = dict[str, Any]


def load_config(
    source: ConfigSource, needs_fault_file: bool = True, faults: object = None
) -> Config:
    """Reads a YAML file, or a dict of the same shape. Raises `ConfigError`.

    `faults` is a path or a table that takes the place of `faults.file`.
    """
    needs_fault_file = needs_fault_file and faults is None
    if isinstance(source, Config):
        config = source
    elif isinstance(source, Mapping):
        config = config_from(read_mapping("config", source), Path(), (), needs_fault_file)
    else:
        config = config_from(read_yaml(Path(source)), Path(source).parent, (), needs_fault_file)
    return config if faults is None else config.with_faults(faults)


def config_from(
    tree: Tree, folder: Path, location: Location = (), needs_fault_file: bool = True
) -> Config:
    """The config at this place in the tree. Its paths are relative to the folder."""

    def given(*keys: str) -> Any:
        return _at(tree.data, (*location, *keys))

    file = given("faults", "file")
    if needs_fault_file and isinstance(file, str) and not (folder / file).is_file():
        nearby = [path.name for path in (folder / file).parent.glob("*.*")]
        problem = f"there is no file {str(folder / file)!r}. {suggest(Path(file).name, nearby)}"
        tree.complain((*location, "faults", "file"), problem.strip())
    context = {
        "has_time": given("input", "time") is not None,
        "is_given_faults": not needs_fault_file,
    }
    config = validate(Config, tree, location, context)
    config._folder = folder
    return config


def validate[Model: BaseModel](
    model: type[Model], tree: Tree, location: Location = (), context: object = None
) -> Model:
    try:
        result = model.model_validate(_at(tree.data, location), context=context)
    except ValidationError as error:
        schema = schema_of(model)
        for details in error.errors():
            below = details.get("ctx", {}).get("location", ())
            place, setting, block = _follow(schema, details["loc"])
            tree.complain((*location, *place, *below), _explain(details, setting, block))
    tree.raise_problems()
    return result


def schema_of(model: type[BaseModel]) -> Schema:
    class Quiet(GenerateJsonSchema):
        ignored_warning_kinds = {"non-serializable-default", "skipped-choice"}  # noqa: RUF012

    return model.model_json_schema(schema_generator=Quiet)


def _at(data: Any, location: Location) -> Any:
    for key in location:
        is_there = key in data if isinstance(data, dict) else isinstance(key, int)
        data = data[key] if is_there else None
    return data


def _explain(details: ErrorDetails, setting: Schema, block: Schema) -> str:
    location, given = details["loc"], details["input"]
    kind = block.get("properties", {}).get("type", {}).get("const")
    match details["type"]:
        case "value_error":
            return str(details["ctx"]["error"]).strip()
        case "extra_forbidden":
            key = str(location[-1])
            if given is None and key.rstrip("%").isdigit():
                return "unknown key. Is it the rest of a number? Write decimals with a point."
            problem = f"does not apply to {kind}" if kind else "unknown key"
            return f"{problem}. {suggest(key, block['properties'])}"
        case "literal_error":
            return _not_one_of(given, setting["enum"])
        case "union_tag_invalid":
            return f"`type` {_not_one_of(given['type'], list(setting['discriminator']['mapping']))}"
        case "union_tag_not_found":
            return f"needs a `type`. {suggest('', setting['discriminator']['mapping'])}"
        case "missing":
            return f"is missing. {f'{kind} needs `{location[-1]}`' if kind else 'Add it'}."
        case "model_type" | "dict_type" | "model_attributes_type":
            return "takes a block of `key: value` settings"
        case "tuple_type":
            return "takes a list. Put it in [brackets], or start each item with `- `."
        case "too_long":
            return f"takes {details['ctx']['max_length']} items"
    return details["msg"]


def _not_one_of(given: object, choices: list[str]) -> str:
    return f"{given!r} is not one of {', '.join(choices)}. {suggest(str(given), choices)}"


def _follow(schema: Schema, location: Location) -> tuple[Location, Schema, Schema]:
    """The place as the user wrote it, its schema, and that of the block around it."""
    place, node, block = [], schema, schema
    for key in location:
        if "discriminator" in node:  # pydantic adds the block's type to the location
            node = {"$ref": node["discriminator"]["mapping"][key]}
        else:
            place.append(key)
            inner = node.get("items") or node.get("additionalProperties") or {}
            block, node = node, node.get("properties", {}).get(key, inner)
        node = node.get("anyOf", [node])[0]
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
    return tuple(place), node, block
