"""What Prometheus and ClickHouse have in common: an address, credentials and a span to ask for."""

import base64
import json
import math
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import BinaryIO
from urllib.parse import urlsplit

import pandas as pd

from tmanom import web
from tmanom.errors import UsageError
from tmanom.ingest.files.documents import Document, NoRowsError
from tmanom.ingest.limits import check_size
from tmanom.ingest.options import ReadOptions
from tmanom.traffic.quantities import parse_duration, parse_time, parse_zone

TIMEOUT_SECONDS = 240
MAX_REPLY_BYTES = 256 << 20
MAX_SAVED_BYTES = 8 << 30
_HOW_TO_SIGN_IN = "Put USER:PASSWORD or a token in $TMANOM_CREDENTIALS or a --credentials file."


class Server:
    def __init__(self, kind: str, address: str, options: ReadOptions) -> None:
        if "@" in address or "?" in address:
            raise UsageError(
                f"a server's address cannot hold @ or ?, since others can see it. {_HOW_TO_SIGN_IN}"
            )
        try:
            self.name = f"{kind} at {urlsplit(address).netloc}"
        except ValueError:
            raise UsageError("write a server's address as http://HOST:PORT.") from None
        self.address = address.rstrip("/")
        self._secret = (
            Document.of(options.credentials).text()
            if options.credentials
            else os.environ.get("TMANOM_CREDENTIALS", "")
        ).strip()

    def get(
        self, path: str, params: Mapping[str, object], save_to: BinaryIO | None = None
    ) -> web.Reply:
        """Only ever a GET, which both kinds of server treat as read-only."""
        encoded = base64.b64encode(self._secret.encode()).decode()
        proof = f"Basic {encoded}" if ":" in self._secret else f"Bearer {self._secret}"
        return web.call(
            "GET",
            self.address + path,
            name=self.name,
            timeout=TIMEOUT_SECONDS,
            params=params,
            headers={"Authorization": proof} if self._secret else None,
            save_to=save_to,
            max_bytes=MAX_SAVED_BYTES if save_to else MAX_REPLY_BYTES,
            reason=self._reason,
        )

    def _reason(self, response: web.Reply) -> str:
        if response.status_code in (401, 403):
            return f"it does not accept the credentials. {_HOW_TO_SIGN_IN}"
        text = response.content.decode(errors="replace")
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            text = str(json.loads(text)["error"])
        if password := self._secret.split(":", 1)[-1]:
            text = text.replace(password, "***")
        return f"{' '.join(text.split())[:300]} (Check the address and what is asked for.)"


def span_to_ask(
    options: ReadOptions, step: pd.Timedelta, since: pd.Timestamp | None, until: pd.Timestamp | None
) -> range:
    """The starts, in seconds, of the bins from `since` to `until` that have already ended."""
    span = parse_duration(options.span, "--span")
    if options.start:
        start = parse_time(options.start, parse_zone(options.timezone), "--start")
        since = start if since is None else max(since, start)
        until = start + span if until is None else until
    seconds = int(step.total_seconds())
    stop = int(time.time()) // seconds * seconds
    if until is not None:
        stop = min(stop, math.ceil(until.timestamp() / seconds) * seconds)
    first = stop - span.total_seconds() if since is None else since.timestamp()
    starts = range(math.ceil(first / seconds) * seconds, stop, seconds)
    if not starts:
        raise NoRowsError("no bin has ended in the span asked for. Check --start and --span.")
    check_size(len(starts), 1)
    return starts
