"""From a stream of bytes to blocks of whole lines in UTF-8."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import BinaryIO

import numpy as np
lazy import chardet

from farwatch.errors import InputError

BLOCK_BYTES = 4 << 20
MAX_LINE_BYTES = 16 << 20
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030")


def blocks(pieces: Iterable[bytes], name: str) -> Iterator[bytes]:
    """Line ends are LF or CR LF, and the last line has one."""
    rest = b""
    for piece in pieces:
        if b"\n" not in piece:
            piece, rest = rest + piece, b""
            piece = piece[:-1].replace(b"\r", b"\n") + piece[-1:]
        end = piece.rfind(b"\n") + 1
        block, rest = b"".join((rest, memoryview(piece)[:end])), piece[end:]
        if len(rest) > MAX_LINE_BYTES:
            raise InputError(f"{name}: a line is longer than {MAX_LINE_BYTES >> 20} MB")
        if end:
            # Python's own csv module doubles the CR on Windows, unless it is told not to.
            yield block.replace(b"\r\r\n", b"\r\n") if block.endswith(b"\r\r\n") else block
    if rest := rest.rstrip(b"\r\x1a"):
        yield rest + b"\n"


def count_lines(block: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def utf8(stream: BinaryIO, encoding: str | None, name: str) -> Iterator[bytes]:
    decoder = None
    is_first = True
    while True:
        raw = stream.read(BLOCK_BYTES)
        # ASCII reads the same in the usual encodings, so the first other text tells them apart.
        if decoder is None and (encoding or not raw.isascii() or (is_first and b"\0" in raw)):
            encoding = encoding or _detect(raw)
            decoder = codecs.getincrementaldecoder(encoding)()
        try:
            text = raw if decoder is None else decoder.decode(raw, final=not raw).encode()
        except UnicodeError:
            raise InputError(f"{name}: this is not {encoding} text. Set `encoding`.") from None
        yield text.removeprefix(codecs.BOM_UTF8) if is_first else text
        if not raw:
            return
        is_first = False


def _detect(raw: bytes) -> str:
    telling = (line for line in raw.splitlines(keepends=True) if not line.isascii())
    sample = raw[:4096] if b"\0" in raw[:4096] else b"".join(islice(telling, 200))
    return chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
