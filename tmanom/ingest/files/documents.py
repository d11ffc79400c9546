"""A file on disk or in an archive, opened as bytes or text whether or not it is compressed."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import json
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from tmanom.errors import InputError, UsageError
from tmanom.ingest.flags import use
from tmanom.ingest.limits import FREE_EXPANSION_BYTES, MAX_EXPANSION

_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7z": lzma.open,
}
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def parse_encoding(name: str) -> str:
    """The value of --encoding, under Python's own name for it."""
    try:
        b"text".decode(name, "replace")
    except (LookupError, ValueError):
        raise UsageError(
            f"--encoding: {name!r} is not an encoding of text. Write one such as cp1252."
        ) from None
    return codecs.lookup(name).name


class NoRowsError(InputError):
    """The sources hold no traffic, or none in the span asked for."""


class RoutingOnlyError(NoRowsError):
    """A file describes the network. The research sets keep such files among their traffic."""

    @classmethod
    def of(cls, document: Document) -> RoutingOnlyError:
        return cls(f"{document.name}: it holds routing, not traffic. Give it as --routing.")


@dataclass(frozen=True)
class Document:
    name: str  # as messages show it
    content: Path | bytes
    given_encoding: str | None = None  # --encoding

    @classmethod
    def of(cls, source: Path | Document, encoding: str | None = None) -> Document:
        return source if isinstance(source, Document) else cls(str(source), source, encoding)

    @classmethod
    def of_text(cls, name: str, text: str) -> Document:
        return cls(name, text.encode("utf-8-sig", "replace"))

    @cached_property
    def head(self) -> bytes:
        """Enough of the start to tell the format."""
        with self.open() as stream:
            return stream.read(4096)

    @cached_property
    def encoding(self) -> str:
        """The one that a byte-order mark names, or else --encoding, or else UTF-8."""
        if self.given_encoding and not self.head.startswith(_BYTE_ORDER_MARKS):
            return parse_encoding(self.given_encoding)
        return json.detect_encoding(self.head)

    @cached_property
    def opening(self) -> str:
        """The head as text."""
        return self.head.decode(self.encoding, "replace").lstrip()

    @property
    def size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The unpacked bytes. Failures to read them become messages."""
        content = self.content
        try:
            with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as raw:
                unpack = _UNPACKERS.get(raw.read(3))
                raw.seek(0)
                yield io.BufferedReader(_Capped(unpack(raw), raw, self)) if unpack else raw
        except UnicodeError as error:
            raise self.error(self.wrong_encoding) from error
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            if reason := getattr(error, "strerror", None):
                raise self.error(f"{reason}. Check the path and its permissions.") from error
            raise self.damaged(error) from error

    @contextmanager
    def open_text(self, errors: str = "strict") -> Iterator[IO[str]]:
        use("encoding")
        with self.open() as stream:
            yield io.TextIOWrapper(stream, self.encoding, errors)

    def text(self) -> str:
        with self.open_text() as stream:
            return stream.read()

    def check_expansion(self, unpacked: int, packed: int | None = None) -> None:
        if unpacked > FREE_EXPANSION_BYTES and unpacked > MAX_EXPANSION * (packed or self.size):
            raise self.error(
                f"it unpacks to over {MAX_EXPANSION} times its size. "
                "If you trust it, unpack it and give the result."
            )

    @property
    def wrong_encoding(self) -> str:
        return (
            f"it is not {self.given_encoding or 'Unicode'} text. "
            "Save it as CSV UTF-8, or name a table's encoding, as in --encoding cp1252."
        )

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.name}: {problem}")

    def damaged(self, cause: object) -> InputError:
        return self.error(f"it is cut short or damaged ({cause}). Copy or export it again.")


class _Capped(io.RawIOBase):
    """An unpacking stream that stops at the limit of expansion."""

    def __init__(self, stream: io.BufferedIOBase, packed: IO[bytes], document: Document) -> None:
        self._stream, self._packed, self._document = stream, packed, document

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto(buffer)
        # Against the part read so far: 200 times the whole file may be more than all memory.
        self._document.check_expansion(self._stream.tell(), self._packed.tell())
        return count
