"""The config as a JSON Schema, for completion and checking in editors."""

from typing import Any

from farwatch.config.load import schema_of
from farwatch.config.model import Config


def json_schema() -> dict[str, Any]:
    schema = schema_of(Config)
    for block in (schema, *schema["$defs"].values()):
        if block is not schema:
            block["type"] = ["object", "null"]  # `name:` alone is an empty block
        for setting in block["properties"].values():
            setting.pop("title", None)
            setting["description"] = " ".join(setting["description"].split())
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
