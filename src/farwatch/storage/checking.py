"""Reading stored values, so that one that is missing or wrong is an error that names it."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from farwatch.errors import StoredDataError

Int = Annotated[int, Field(ge=-(2**63), lt=2**63)]
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def checked[Form](form: type[Form], stored: object, what: str) -> Form:
    """From JSON text or plain data. `what` says where it is stored."""
    adapter = _adapter(form)
    read = adapter.validate_json if isinstance(stored, str | bytes) else adapter.validate_python
    try:
        value: Form = read(stored, extra="forbid")  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        raise damaged(what, ".".join(map(str, first["loc"])), first["msg"].lower()) from None
    return value


def damaged(what: str, field: str, problem: str) -> StoredDataError:
    return StoredDataError(f"{what} cannot be restored: {f'`{field}`: ' * bool(field)}{problem}")
