"""HTTP calls with a deadline and a limit of size, whose errors show no address or credential."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from io import BytesIO
from threading import Event, Thread
from typing import Any, BinaryIO, NamedTuple, TypeVar

import requests

from tmanom.errors import InputError

T = TypeVar("T")

CONNECT_SECONDS = 10
MAX_REPLY_BYTES = 16 << 20
_MAX_PAUSE_SECONDS = 60
_CHUNK_BYTES = 1 << 16
_FAILURES: dict[type[Exception], str] = {
    requests.exceptions.SSLError: "failed the TLS check. For a private CA, set REQUESTS_CA_BUNDLE",
    requests.Timeout: "did not answer in time",
    TimeoutError: "did not answer in time",
    requests.ConnectionError: "cannot be reached. Check its address and that it is running",
    ValueError: "cannot be called. Check its address and credentials for stray characters",
}


class Reply(NamedTuple):
    status_code: int
    headers: Mapping[str, str]
    content: bytes  # empty if it was saved to a file


class WebError(InputError):
    """A call failed. `response` is the server's refusal, or None if there was no answer."""

    def __init__(self, message: str, response: Reply | None = None) -> None:
        super().__init__(message)
        self.response = response


def call(
    method: str,
    url: str,
    *,
    name: str,
    timeout: float = 10,
    params: Mapping[str, Any] | None = None,
    json: Any = None,
    headers: Mapping[str, str] | None = None,
    save_to: BinaryIO | None = None,
    max_bytes: int = MAX_REPLY_BYTES,
    reason: Callable[[Reply], str] | None = None,
    retries: int = 0,
) -> Reply:
    """Make one request, and raise WebError unless a whole 2xx answer comes within `timeout`.

    Messages call the server `name`. They quote a refusal only through `reason`, since a body may
    echo a secret address. Redirects are refusals: following one would turn a POST into a GET.
    A server that is too busy is asked again up to `retries` times, when it says.
    """

    def exchange(abandoned: Event) -> Reply:
        with requests.request(
            method,
            url,
            params=params,
            json=json,
            headers=headers,
            # Without an `auth`, an entry in ~/.netrc would replace the header.
            auth=(lambda request: request) if "Authorization" in (headers or {}) else None,
            timeout=(CONNECT_SECONDS, 2 * timeout),  # these only end an abandoned call
            allow_redirects=False,
            stream=True,
        ) as response:
            memory, size = BytesIO(), 0
            body = save_to if save_to and response.status_code < 300 else memory
            for chunk in response.iter_content(_CHUNK_BYTES):
                if abandoned.is_set():
                    raise TimeoutError
                if (size := size + len(chunk)) > max_bytes:
                    raise WebError(f"{name} answered with more than {max_bytes >> 20} MiB.")
                body.write(chunk)
            return Reply(response.status_code, response.headers, memory.getvalue())

    try:
        reply = _within(timeout, exchange)
        for attempt in range(retries):
            if (pause := _pause_asked(reply, attempt)) is None:
                break
            time.sleep(pause)
            reply = _within(timeout, exchange)
    except (requests.RequestException, TimeoutError, ValueError) as error:
        causes = (cause for kind, cause in _FAILURES.items() if isinstance(error, kind))
        # Not chained: the library's own message holds the whole address.
        raise WebError(f"{name} {next(causes, 'broke off its answer')}.") from None
    if reply.status_code >= 300:
        detail = f": {reason(reply)}" if reason else "."
        raise WebError(f"{name} answered HTTP {reply.status_code}{detail}", reply)
    return reply


def _pause_asked(reply: Reply, attempt: int) -> float | None:
    """The seconds after which to ask again; None if that is of no use."""
    stated = reply.headers.get("Retry-After", "").strip()
    if reply.status_code != 429 and not (reply.status_code == 503 and stated):
        return None
    pause = float(stated) if stated.isdecimal() else 2.0**attempt
    return pause if pause <= _MAX_PAUSE_SECONDS else None


def _within(seconds: float, work: Callable[[Event], T]) -> T:
    """The result of `work`, or TimeoutError. Its argument is set once nobody waits for it.

    A socket's own time-out starts anew with every byte, and does not cover looking up a name.
    """
    result: Future[T] = Future()
    abandoned = Event()

    def run() -> None:
        try:
            result.set_result(work(abandoned))
        except Exception as error:
            result.set_exception(error)

    Thread(target=run, daemon=True).start()
    try:
        return result.result(seconds)
    finally:
        abandoned.set()
