"""Atomic writes: a reader sees the old file or the new one, never a part."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tmanom.errors import InputError, UsageError


def check_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[object] = ()) -> None:
    """Before any long work, refuse a file, by its flag, that cannot or must not be written."""
    taken = {os.path.realpath(path): "an input" for path in inputs if isinstance(path, str | Path)}
    for flag, target in outputs.items():
        if target is None:
            continue
        if (real := os.path.realpath(target)) in taken:
            raise UsageError(f"{flag}: {target} is also {taken[real]}. Give another name.")
        taken[real] = f"the file of {flag}"
        if os.path.exists(real) and not os.path.isfile(real):  # noqa: PTH110, PTH113 (Path's raise)
            raise UsageError(f"{flag}: {target} is a folder or a device. Name a file.")
        if not os.access(target.parent, os.W_OK):
            raise InputError(
                f"cannot write {target}. Check that its folder exists and is writable."
            )


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a hidden path beside `target`, which replaces it once the block has succeeded."""
    partial = target.parent / f".{target.name}.{os.getpid()}.partial"
    try:
        try:
            partial.touch()
            yield partial
            with partial.open("r+b") as written:  # Windows syncs only what may be written
                os.fsync(written.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot write {target}: {error.strerror or error}. "
            "Check that its folder exists, is writable and has free space."
        ) from error
