"""What Prometheus and ClickHouse have in common: an address, credentials and a span to ask for."""

import base64
import json
import math
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import BinaryIO
from urllib.parse import parse_qs, urlsplit

from tmanom import web
from tmanom.errors import UsageError
from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import Document, NoRowsError
from tmanom.ingest.limits import check_size
from tmanom.traffic.quantities import parse_duration, parse_time, parse_zone

TIMEOUT_SECONDS = 240
_RETRIES = 5  # of a request that the server is too busy for
MAX_REPLY_BYTES = 256 << 20
MAX_SAVED_BYTES = 8 << 30
_WHERE_TO_PUT_IT = "in $TMANOM_CREDENTIALS or a --credentials file"
_HOW_TO_SIGN_IN = {
    "Prometheus": f"Put USER:PASSWORD or a token {_WHERE_TO_PUT_IT}.",
    "ClickHouse": f"Put USER:PASSWORD {_WHERE_TO_PUT_IT}.",
}
_SECRET_PARAMETER = re.compile(r"(?i)pass|pwd|secret|token|auth|credential|key$|^sig(nature)?$")
_TENANT_HEADERS = ("X-Scope-OrgID", "THANOS-TENANT")


class Server:
    """`parameters` are those in its address, which go with every request."""

    def __init__(self, kind: str, address: str, context: Context) -> None:
        self._kind, options = kind, context.options
        context.use("credentials")
        self._address, _, query = address.partition("?")
        self.parameters = parse_qs(query, keep_blank_values=True)
        # An @ anywhere, since a password may hold a ? or a / itself.
        if "@" in address or any(map(_SECRET_PARAMETER.search, self.parameters)):
            raise UsageError(
                "a server's address cannot hold @, a password or a token, since others can see "
                f"it. {_HOW_TO_SIGN_IN[kind]}"
            )
        try:
            self.name = f"{kind} at {urlsplit(address).netloc}"
        except ValueError:
            raise UsageError("write a server's address as http://HOST:PORT.") from None
        if "#" in address:
            raise UsageError("a server's address cannot hold #. In a parameter, write it as %23.")
        path, secret = options.credentials, os.environ.get("TMANOM_CREDENTIALS", "")
        self._secret = (Document.of(path).text() if path else secret).strip()
        self._headers = {}
        if self._secret:
            encoded = base64.b64encode(self._secret.encode(errors="surrogateescape")).decode()
            proof = f"Basic {encoded}" if ":" in self._secret else f"Bearer {self._secret}"
            self._headers["Authorization"] = proof
        if options.tenant and kind == "Prometheus":
            if not (options.tenant.isascii() and options.tenant.isprintable()):
                raise UsageError("--tenant: write it in printable ASCII, such as noc.")
            self._headers |= dict.fromkeys(_TENANT_HEADERS, options.tenant.strip())

    def get(
        self,
        path: str,
        request: Mapping[str, object],
        *,
        defaults: Mapping[str, object] | None = None,
        save_to: BinaryIO | None = None,
    ) -> web.Reply:
        """Only ever a GET, which both kinds of server treat as read-only.

        The address may override the `defaults`, but not the parameters of the `request`.
        """
        if taken := sorted(request.keys() & self.parameters.keys()):
            raise UsageError(
                f"a server's address cannot set {taken[0]!r}, which tmanom sets itself from "
                "--query, --table, --start, --span and --step."
            )
        return web.call(
            "GET",
            self._address.rstrip("/") + path,
            name=self.name,
            timeout=TIMEOUT_SECONDS,
            params={**(defaults or {}), **self.parameters, **request},
            headers=self._headers,
            save_to=save_to,
            retries=_RETRIES,
            max_bytes=MAX_SAVED_BYTES if save_to else MAX_REPLY_BYTES,
            reason=self._reason,
        )

    def _reason(self, response: web.Reply) -> str:
        text = response.content.decode(errors="replace")
        if re.search(r"(?i)no org.?id", text):
            return "it needs a tenant. Give --tenant, which sets the header X-Scope-OrgID."
        # ClickHouse answers a missing grant with 403 too, and in old versions a token with 500.
        is_refusal = response.status_code in (401, 403) and "ACCESS_DENIED" not in text
        if is_refusal or "Basic authentication expected" in text:
            tenant = " If it has tenants, check --tenant." if self._kind == "Prometheus" else ""
            return f"it does not accept the credentials. {_HOW_TO_SIGN_IN[self._kind]}{tenant}"
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            text = str(json.loads(text)["error"])
        if password := self._secret.split(":", 1)[-1]:
            text = text.replace(password, "***")
        if response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
            advice = "It limits how much may be asked. Raise that limit, or shorten --span."
        elif response.status_code > HTTPStatus.INTERNAL_SERVER_ERROR:
            advice = "It is busy, or a part of it is down. Ask again later."
        else:
            advice = "Check the address and what is asked for."
        return f"{' '.join(text.split())[:300]} ({advice})"


def span_to_ask(context: Context, seconds: int) -> range:
    """The starts of the bins, so many `seconds` long, that are wanted and have already ended."""
    options, since, until = context.options, context.since, context.until
    context.use("span", "start", "timezone")
    span = parse_duration(options.span, "--span")
    if options.start:
        start = parse_time(options.start, parse_zone(options.timezone), "--start")
        since = start if since is None else max(since, start)
        until = start + span if until is None else until
    stop = int(time.time()) // seconds * seconds
    if until is not None:
        stop = min(stop, math.ceil(until.timestamp() / seconds) * seconds)
    first = stop - span.total_seconds() if since is None else since.timestamp()
    starts = range(math.ceil(first / seconds) * seconds, stop, seconds)
    if not starts:
        raise NoRowsError("no bin has ended in the span asked for. Check --start and --span.")
    check_size(len(starts), 1)
    return starts
