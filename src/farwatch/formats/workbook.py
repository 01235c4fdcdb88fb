"""Excel and OpenDocument workbooks. A sheet holds at most a million rows, and is read whole."""

from collections.abc import Iterator
from itertools import batched, islice
from typing import BinaryIO

from python_calamine import CalamineError, CalamineWorkbook

from farwatch.errors import InputError, suggest
from farwatch.formats import grid
from farwatch.formats.chunk import Chunk, Remarks, Wanted
from farwatch.formats.parts import Parts

CHUNK_ROWS = 65_536


def read(
    file: BinaryIO, name: str, wanted: Wanted, sheet: str | None, remarks: Remarks
) -> Iterator[Chunk]:
    try:
        with CalamineWorkbook.from_filelike(file) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise InputError(f"{name}: no sheet {sheet!r}. {suggest(sheet, book.sheet_names)}")
            names = book.sheet_names if sheet is None else [sheet]
            sheets = {
                title: book.get_sheet_by_name(title, load_merged_cells=False) for title in names
            }
    except CalamineError as error:
        raise InputError(f"{name}: this is not a readable workbook: {error}") from None

    heads = {t: s.to_python(skip_empty_area=False, nrows=grid.HEAD_ROWS) for t, s in sheets.items()}
    fits = {title: grid.find_header(head, wanted) for title, head in heads.items() if head}
    if not fits:
        raise InputError(f"{name}: the file is empty")
    title = max(fits, key=lambda title: fits[title][0])
    named = fits[title][0][0]
    if named and len(alike := [t for t in fits if fits[t][0][0] == named]) > 1:
        raise InputError(
            f"{name}: sheets {alike} all have the columns. Set `sheet` to one of them."
        )

    start = fits[title][1]
    parts = Parts(name, list(enumerate(heads[title], 1)), start, wanted, remarks)
    start += 1 + grid.count_unit_rows(heads[title][start + 1 :])
    cells = sheets[title].to_python(skip_empty_area=False)
    rows = islice(enumerate(cells, 1), start, None)
    for some in batched(rows, CHUNK_ROWS, strict=False):
        yield from parts.chunks(some, progress=some[-1][0] / len(cells))
