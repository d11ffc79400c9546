"""A file on disk or in an archive, opened as bytes or text whether or not it is compressed."""

from __future__ import annotations

import bz2
import codecs
import csv
import gzip
import io
import json
import lzma
import re
import tomllib
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

from tmanom.errors import InputError, UsageError
from tmanom.ingest.limits import FREE_EXPANSION_BYTES, MAX_EXPANSION, MAX_XML_BYTES, MAX_XML_TAGS

HEAD_BYTES = 4096
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7z": lzma.open,
}
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_MAX_TOML_BYTES = 1 << 20


def parse_encoding(name: str) -> str:
    """The value of --encoding, under Python's own name for it."""
    try:
        b"text".decode(name, "replace")
    except (LookupError, ValueError):
        raise UsageError(
            f"--encoding: {name!r} is not an encoding of text. Write one such as cp1252."
        ) from None
    return codecs.lookup(name).name


def plain_head(head: bytes) -> bytes:
    """The start of a file, without the byte-order mark and line ends that an editor gives text."""
    if head.startswith(_BYTE_ORDER_MARKS):
        head = head.decode(json.detect_encoding(head), "ignore").encode()
    if b"\r" not in head or b"\0" in head:
        return head
    return head.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def begin_alike(head: bytes, other: bytes) -> bool:
    head, other = plain_head(head), plain_head(other)
    return head.startswith(other) or other.startswith(head)


class NoRowsError(InputError):
    """The sources hold no traffic, or none in the span asked for."""


class NotTrafficError(NoRowsError):
    """A file of another kind that often lies among the traffic, such as a topology or a log."""


@dataclass(frozen=True)
class Document:
    name: str  # as messages show it
    content: Path | bytes
    given_encoding: str | None = None  # --encoding

    @classmethod
    def of(cls, path: Path, encoding: str | None = None) -> Document:
        return cls(str(path), path, encoding)

    @classmethod
    def of_text(cls, name: str, text: str) -> Document:
        return cls(name, text.encode("utf-8-sig", "replace"))

    @classmethod
    def of_rows(cls, name: str, rows: Iterable[Iterable[str]]) -> Document:
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
        return cls.of_text(name, text.getvalue())

    @cached_property
    def head(self) -> bytes:
        """Enough of the start to tell the format."""
        with self.open() as stream:
            return stream.read(HEAD_BYTES)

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
    def is_parquet(self) -> bool:
        return self.head.startswith(b"PAR1")

    @property
    def is_log(self) -> bool:
        """A collector may call its records so, but most logs are no traffic."""
        return bool(re.search(r"(?i)\.log(\.(gz|bz2|xz))?$", self.name))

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
            raise self.error(
                f"it is not {self.given_encoding or 'Unicode'} text. "
                "Save it as CSV UTF-8, or name a table's encoding, as in --encoding cp1252."
            ) from error
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            if reason := getattr(error, "strerror", None):
                raise self.error(f"{reason}. Check the path and its permissions.") from error
            raise self.damaged(error) from error

    @contextmanager
    def open_text(self) -> Iterator[IO[str]]:
        with self.open() as stream:
            yield io.TextIOWrapper(stream, self.encoding)

    def text(self) -> str:
        with self.open_text() as stream:
            return stream.read()

    def xml(self) -> ElementTree.Element:
        with self.open() as stream:
            content = stream.read(MAX_XML_BYTES + 1)
        if len(content) > MAX_XML_BYTES or content.count(b"<") > MAX_XML_TAGS:
            raise self.error(
                f"it is over the limit for XML of {MAX_XML_BYTES >> 20} MiB or {MAX_XML_TAGS:,} "
                "tags. Give one matrix a file."
            )
        # Entities, the means of expansion and of reaching other files, need a DOCTYPE. Refusing it
        # makes the standard C parser safe, and a set has tens of thousands of files to parse.
        if b"<!DOCTYPE" in content.replace(b"\0", b""):
            raise self.error("it has a DOCTYPE, which traffic files never need. Remove it.")
        try:
            # XML declares its own encoding, which only --encoding overrules.
            xml = self.text() if self.given_encoding else content
            return ElementTree.fromstring(xml.lstrip())
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise self.damaged(error) from error

    def begins_with(self, other: Document) -> bool:
        """Whether `other` is a copy of this file or of its beginning, however it was saved."""
        if not begin_alike(self.head, other.head):
            return False
        newline = "" if self.is_parquet else None
        with self.open() as own, other.open() as others:
            whole = io.TextIOWrapper(own, self.encoding, "backslashreplace", newline)
            part = io.TextIOWrapper(others, other.encoding, "backslashreplace", newline)
            return all(
                whole.read(len(piece)) == piece for piece in iter(lambda: part.read(1 << 16), "")
            )

    def check_expansion(self, unpacked: int, packed: int | None = None) -> None:
        if unpacked > FREE_EXPANSION_BYTES and unpacked > MAX_EXPANSION * (packed or self.size):
            raise self.error(
                f"it unpacks to over {MAX_EXPANSION} times its size. "
                "If you trust it, unpack it and give the result."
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


def read_toml(path: Path, example: str) -> dict[str, Any]:
    """`example` is a line that such a file may hold, for the message if it is not TOML."""
    try:
        with Document.of(path).open_text() as stream:
            text = stream.read(_MAX_TOML_BYTES)
        if len(text) == _MAX_TOML_BYTES:
            raise UsageError(f"{path}: it is over 1 MiB, so it is not a file of settings.")
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{path}: this is not TOML: {error}. Write lines such as {example}, "
            "with straight quotes."
        ) from None
    except InputError as error:
        raise UsageError(str(error).replace("CSV UTF-8", "UTF-8")) from None
