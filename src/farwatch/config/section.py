"""What every block of settings has in common."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic_core import PydanticCustomError


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _may_be_empty(cls, data: Any) -> Any:
        return {} if data is None else data


def problem(message: str, *location: str | int) -> PydanticCustomError:
    """An error in a setting below the block that is being checked."""
    return PydanticCustomError("below", "{message}", {"message": message, "location": location})
