"""From a stream of bytes to blocks of whole lines in UTF-8."""

import codecs
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import batched
from typing import Any, BinaryIO

import numpy as np
lazy import rs_chardet
lazy import webencodings

from farwatch.errors import InputError

BLOCK_BYTES = 4 << 20
MAX_LINE_BYTES = 16 << 20
_PIECE_BYTES = 32 << 10
"""The detector reads only 4 MB a second."""
_NOT_ASCII = bytes(range(128, 256))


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


class Utf8:
    """A stream's text as UTF-8, a block at a time."""

    def __init__(self, stream: BinaryIO, encoding: str | None, name: str) -> None:
        self._stream, self._encoding, self._name = stream, encoding, name
        self._given = encoding and codecs.getincrementaldecoder(encoding)()
        self._detected: Any = None

    @property
    def guess(self) -> str | None:
        """The legacy encoding that was detected. Unicode is never in doubt."""
        found = self._detected and self._detected.encoding
        return found.name if found and not found.name.startswith("utf") else None

    def __iter__(self) -> Iterator[bytes]:
        pieces = map(self._decode, iter(partial(self._stream.read, _PIECE_BYTES), b""))
        try:
            for some in batched(pieces, max(BLOCK_BYTES // _PIECE_BYTES, 1), strict=False):
                yield b"".join(some).removeprefix(codecs.BOM_UTF8)
            if decoder := self._given or self._detected:
                yield decoder.decode(b"", final=True).encode()
        except UnicodeError:
            encoding = self._encoding or self._detected.encoding.name
            raise InputError(
                f"{self._name}: this is not {encoding} text. Set `encoding`."
            ) from None

    def _decode(self, piece: bytes) -> bytes:
        if not (self._given or self._detected):
            if piece.isascii():  # it is UTF-8 as it stands
                return piece
            # The piece may end in the middle of a character.
            encoding = rs_chardet.detect_rs_enc_name(piece.rstrip(_NOT_ASCII))
            self._detected = webencodings.IncrementalDecoder(encoding, "strict")
        text: str = (self._given or self._detected).decode(piece)
        return text.encode()
