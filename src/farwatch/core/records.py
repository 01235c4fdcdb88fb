"""Kinds of record. One class gives NumPy its layout and its first values, and mypy its types."""

import annotationlib
import math
from collections import namedtuple
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, overload

import numpy as np
from numpy.typing import NDArray

Byte = Annotated[int, np.int8]
Pair = Annotated[NDArray[np.int64], (np.int64, 2)]
_PLAIN = {int: np.int64, float: np.float64, bool: np.bool_}


class Record:
    """Never made itself: it describes the elements of a `Table`. A field starts at 0 by default."""

    dtype: ClassVar[np.dtype[Any]]
    _blank_bytes: ClassVar[NDArray[np.uint8]]
    _Copy: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        kinds = annotationlib.get_annotations(cls)
        layout = [(name, _PLAIN.get(kind) or kind.__metadata__[0]) for name, kind in kinds.items()]
        cls.dtype = np.dtype(layout, align=True)
        first = np.zeros((1, 1), cls.dtype)
        for name in kinds.keys() & vars(cls):
            first[name] = vars(cls)[name]
        cls._blank_bytes = first.view(np.uint8)
        cls._Copy = namedtuple("_Copy", kinds, module=cls.__module__)  # type: ignore[misc]
        cls._Copy.__qualname__ = f"{cls.__name__}._Copy"  # where pickle finds it

    @classmethod
    def table(cls, *shape: int) -> Table[Self]:
        # As bytes, since NumPy is slow to assign records.
        records: Any = cls._blank_bytes.repeat(math.prod(shape), axis=0).view(cls.dtype)
        table: Table[Self] = records.reshape(shape)
        return table

    @classmethod
    def read(cls, records: NDArray[Any]) -> list[Self]:
        """Copies for Python, which is slow to read a table one field at a time."""
        return list(map(cls._Copy._make, records.tolist()))

    if TYPE_CHECKING:  # Python reaches an element's fields by name, and compiled code as attributes

        def __getitem__(self, field: str) -> Any: ...
        def __setitem__(self, field: str, value: object) -> None: ...


class Table[Row: Record](np.ndarray[Any, Any]):
    """Only a type: that of an array from `Record.table`."""

    if TYPE_CHECKING:

        @overload  # type: ignore[override]
        def __getitem__(self, index: int | np.integer | tuple[Any, Any]) -> Row: ...
        @overload
        def __getitem__(self, index: str | slice | list[Any] | NDArray[Any]) -> NDArray[Any]: ...
        def __getitem__(self, index: Any) -> Any: ...
