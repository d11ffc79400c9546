"""A webhook that takes JSON, or a chat message for Slack or Mattermost. Its address is a secret."""

from __future__ import annotations

import html
import os
import re
import time
from collections.abc import Sequence
from typing import Any

from tmanom.errors import InputError, UsageError
from tmanom.ingest.files.documents import Document
from tmanom.monitor.state.notices import Notice
from tmanom.monitor.status import Status
from tmanom.output.sinks.options import SinkOptions, WebhookFormat
from tmanom.output.sinks.wording import latest, one_line
from tmanom.traffic.quantities import format_duration

_VARIABLE = "TMANOM_WEBHOOK_URL"
_ADDRESS = re.compile(r"(?i)https?://\S+")
# A batch stays under Slack's 3,000 characters, and a summary has room for three contributors.
_CHAT_BATCH, _SUMMARY_CHARACTERS, _ANSWER_CHARACTERS, _COMMAND_CHARACTERS = 2, 700, 160, 360
MAX_WAIT_SECONDS = 10


class Webhook:
    name = "webhook"

    def __init__(self, address: str | InputError, form: WebhookFormat) -> None:
        """`address` may be the reason why its file cannot be read; notices then wait."""
        self._address, self._form = address, form
        self.batch = 100 if form == "json" else _CHAT_BATCH

    def send(self, notices: Sequence[Notice], status: Status) -> None:
        if isinstance(self._address, InputError):
            raise self._address
        if not notices:
            return
        from tmanom import web

        body = self._body(notices)
        try:
            web.call("POST", self._address, name="The webhook", json=body)
        except web.WebError as error:
            reply = error.response
            busy = reply is not None and reply.status_code == 429
            wait = reply.headers.get("Retry-After", "") if reply is not None and busy else ""
            if not wait.isdecimal() or int(wait) > MAX_WAIT_SECONDS:
                raise
            time.sleep(int(wait))
            web.call("POST", self._address, name="The webhook", json=body)

    def _body(self, notices: Sequence[Notice]) -> dict[str, Any]:
        if self._form == "json":
            return {"events": [notice.record() for notice in notices]}
        return {"text": "\n".join(self._line(word, notice) for word, notice in latest(notices))}

    def _line(self, word: str, notice: Notice) -> str:
        event = notice.event
        length = "" if event.ongoing else f" for {format_duration(event.end - event.start)}"
        label = f" ({event.label})" if event.label else ""
        opening = (
            f"{word}: {event.kind} from {event.start:%Y-%m-%d %H:%M} UTC{length}, {event.severity}"
        )
        parts = [opening, self._code(f"{event.summary}{label}", _SUMMARY_CHARACTERS)]
        parts += [self._code(answer, _ANSWER_CHARACTERS) for answer in event.answers]
        if event.url is None:
            parts.append(self._code(notice.explain or event.id, _COMMAND_CHARACTERS))
        elif self._form == "slack":
            parts.append(f"<{html.escape(event.url)}|{event.id}>")
        else:
            parts.append(f"[{event.id}]({event.url})")
        return " ".join(parts)

    def _code(self, text: str, most: int) -> str:
        """As code, a name or a note can be neither markup, a link nor a mention."""
        text = text.replace("`", "'").replace("@", "@\u200b")
        text = html.escape(text, quote=False) if self._form == "slack" else text
        return f"`{one_line(text, most)}`"


def configured(options: SinkOptions) -> list[Webhook]:
    address = os.environ.get(_VARIABLE, "").strip()
    if (path := options.webhook_file) is not None:
        if re.match(r"(?i)https?:", str(path)):
            raise UsageError(
                "--webhook-file takes a file that holds the address, since others can see "
                "a program's arguments."
            )
        try:
            address = Document.of(path).text().strip()
            if not _ADDRESS.fullmatch(address):
                raise InputError(f"{path} must hold one https:// address, and nothing else.")
        except InputError as error:
            return [Webhook(error, options.webhook_format or "json")]
    elif not address and not options.webhook_format:
        return []
    if not _ADDRESS.fullmatch(address):
        raise UsageError(
            f"the webhook needs one https:// address, in a --webhook-file or in ${_VARIABLE}."
        )
    return [Webhook(address, options.webhook_format or "json")]
