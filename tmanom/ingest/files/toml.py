"""TOML files that users write by hand."""

import tomllib
from pathlib import Path
from typing import Any

from tmanom.errors import InputError, UsageError
from tmanom.ingest.files.documents import Document

MAX_BYTES = 1 << 20


def read_toml(path: Path, example: str) -> dict[str, Any]:
    """`example` is a line that such a file may hold, for the message if it is not TOML."""
    try:
        with Document.of(path).open_text() as stream:
            text = stream.read(MAX_BYTES)
        if len(text) == MAX_BYTES:
            raise UsageError(f"{path}: it is over 1 MiB, so it is not a file of settings.")
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{path}: this is not TOML: {error}. Write lines such as {example}, "
            "with straight quotes."
        ) from None
    except InputError as error:
        raise UsageError(str(error).replace("CSV UTF-8", "UTF-8")) from None
