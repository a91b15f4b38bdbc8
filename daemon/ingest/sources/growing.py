"""Which bytes of a growing file are new, and what must be read with them."""

import codecs
import hashlib
import re
from dataclasses import dataclass
from typing import IO

from forecasting.errors import InputError

# New rows are read under the start of the file, for its header, and after the rows before them, which tell the two
# hours of an autumn night apart.
HEAD_BYTES = 64 << 10
CONTEXT_BYTES = 256 << 10
STRIDE_BYTES = 4 << 20  # of new rows in one transaction
MAX_WHOLE_BYTES = 256 << 20
_NOT_LINES = re.compile(rb"\x1f\x8b|PK\x03\x04|\xd0\xcf\x11\xe0|(\xef\xbb\xbf)?\s*(\{|\[\s*[\[{\]])")


@dataclass(frozen=True)
class Excerpt:
    known: bytes  # lines that were read before
    fresh: bytes
    newline: bytes

    def count_lines(self, text: bytes) -> int:
        return text.count(self.newline)


def fingerprint(file: IO[bytes], offset: int) -> str:
    """Tells whether a file still starts with what was read, without reading it all again."""
    ends = _between(file, 0, min(offset, HEAD_BYTES)) + _between(file, max(0, offset - CONTEXT_BYTES), offset)
    return hashlib.sha256(ends).hexdigest()[:32]


def is_lines(file: IO[bytes]) -> bool:
    """Whether it grows by lines. Workbooks, archives and JSON are written anew."""
    return not _NOT_LINES.match(_between(file, 0, 1024))


def excerpt(file: IO[bytes], offset: int, size: int, *, whole: bool, to_the_end: bool) -> Excerpt:
    """The complete lines after an offset. `whole` gives all that is before it; `to_the_end` an unfinished line too."""
    head = _between(file, 0, HEAD_BYTES)
    newline = _newline(head)
    whole = whole or b"agency_cd\t" in head  # in RDB each site has a header of its own
    if whole and size > MAX_WHOLE_BYTES:
        raise InputError(f"it must be read whole, and is over {MAX_WHOLE_BYTES >> 20} MB. Have it rotated.")
    end = size if whole else min(size, offset + STRIDE_BYTES)
    fresh = _between(file, offset, end)
    if not (to_the_end and end == size):
        fresh = _complete(fresh, newline)
    if not fresh and end < size:
        raise InputError(f"no line ends in {STRIDE_BYTES >> 20} MB. Leave the file out with the pattern.")
    if whole or offset <= HEAD_BYTES + CONTEXT_BYTES:
        return Excerpt(_between(file, 0, offset), fresh, newline)
    context = _between(file, offset - CONTEXT_BYTES, offset)
    return Excerpt(_complete(head, newline) + context.partition(newline)[2], fresh, newline)


def _newline(head: bytes) -> bytes:
    encoding = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(head[:2], "ascii")
    feed, carriage = "\n".encode(encoding), "\r".encode(encoding)
    return carriage if feed not in head and head.count(carriage) > 1 else feed


def _complete(text: bytes, newline: bytes) -> bytes:
    at = text.rfind(newline)
    while at > 0 and at % len(newline):  # in UTF-16, the halves of two other characters
        at = text.rfind(newline, 0, at + 1)
    return text[: at + len(newline)] if at >= 0 else b""


def _between(file: IO[bytes], start: int, end: int) -> bytes:
    file.seek(start)
    return file.read(end - start)
