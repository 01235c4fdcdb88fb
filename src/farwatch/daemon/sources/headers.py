"""Finding the header of a file that is still being written."""

import io
import re
from pathlib import Path
from typing import BinaryIO

from farwatch.config import Config
from farwatch.errors import InputError
from farwatch.formats import files
from farwatch.formats.columns import LogColumns
from farwatch.formats.grid import HEAD_ROWS
from farwatch.formats.text import MAX_LINE_BYTES


class Headers:
    def __init__(self, config: Config) -> None:
        self._config, columns = config, LogColumns(config)
        # A label may be spelt as its own title is, but no time or score is.
        titles = [columns.clock] if columns.clock else columns.numeric()[:3]
        words = b"|".join(re.escape(title.encode()) for title in titles if title)
        cell = rb"(?:%b)(?= *(?:[\",;|\t\r\n]| \w))" % (words or rb"(?!)")
        self._title = re.compile(rb"(?i)(?:^|(?<=[\",;|\s\xbf]))" + cell)
        self._words = [title.encode().lower() for title in titles if title]

    def of_file(self, file: BinaryIO, path: Path) -> bytes | None:
        """The lines up to its header, or none for JSON. None while they are incomplete."""
        file.seek(0)
        head, problem = b"", None
        for _ in range(HEAD_ROWS):
            line = file.readline(MAX_LINE_BYTES)
            if not line.endswith(b"\n"):
                break
            if re.match(rb"(\xef\xbb\xbf)?\s*\{", line):
                return b""
            if b"\0" in line:
                raise InputError(f"{path}: a followed file must be plain text, and not UTF-16")
            head += line
            try:
                self.check(head, path)
            except InputError as error:
                problem = error
            else:
                return head
        if problem and head.count(b"\n") > 5:
            raise problem
        return None

    def check(self, head: bytes, path: Path) -> None:
        columns = LogColumns(self._config)
        columns.may_vary = True
        list(files.read_text(io.BytesIO(head), str(path), self._config.input, columns))

    def find(self, lines: bytes) -> tuple[int, int] | None:
        """Where a later header starts and ends."""
        if not any(word in lines.lower() for word in self._words):
            return None
        for found in self._title.finditer(lines):
            start = lines.rfind(b"\n", 0, found.start()) + 1
            end = lines.find(b"\n", found.end()) + 1
            line = lines[start:end]
            has_number = re.search(rb'(^|[,;|\t])[ "]*-?\d[-\d.,:/ TZ]*["\r]*($|[,;|\t])', line)
            if end and not has_number and _has_cells(line):
                return start, end
        return None


def _has_cells(line: bytes) -> bool:
    """A remark that happens to hold a title has none."""
    return re.search(rb"[,;|\t]|  |^\S+\s*$", line) is not None
