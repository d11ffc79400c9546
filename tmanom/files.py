"""Atomic writes: a reader sees the old file or the new one, never a part."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tmanom.errors import InputError


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a hidden path beside `target`, which replaces it once the block has succeeded."""
    partial = target.parent / f".{target.name}.{os.getpid()}.partial"
    try:
        try:
            partial.touch()
            yield partial
            with partial.open("rb") as written:
                os.fsync(written.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot write {target}: {error.strerror or error}. "
            "Check that its folder exists, is writable and has free space."
        ) from error
