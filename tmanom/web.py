"""HTTP calls that time out, and whose errors never show an address or a credential."""

from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

import requests

from tmanom.errors import InputError

CONNECT_SECONDS = 10
_FAILURES: dict[type[Exception], str] = {
    requests.exceptions.SSLError: "failed the TLS check. For a private CA, set REQUESTS_CA_BUNDLE",
    requests.Timeout: "did not answer in time",
    requests.ConnectionError: "cannot be reached. Check its address and that it is running",
    ValueError: "cannot be called. Check its address and credentials for stray characters",
}


class WebError(InputError):
    """A call failed. `response` is the server's refusal, or None if there was no answer."""

    def __init__(self, message: str, response: requests.Response | None = None) -> None:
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
    reason: Callable[[requests.Response], str] | None = None,
) -> requests.Response:
    """Make one request, and raise WebError unless the answer is a 2xx.

    Messages call the server `name`. They quote a refusal only through `reason`, since a body may
    echo a secret address. Redirects are refusals: following one would turn a POST into a GET.
    """
    try:
        with requests.request(
            method,
            url,
            params=params,
            json=json,
            headers=headers,
            timeout=(min(timeout, CONNECT_SECONDS), timeout),
            allow_redirects=False,
            stream=save_to is not None,
        ) as response:
            if response.status_code >= 300:
                detail = f": {reason(response)}" if reason else "."
                raise WebError(f"{name} answered HTTP {response.status_code}{detail}", response)
            if save_to is not None:
                save_to.writelines(response.iter_content(1 << 20))
            return response
    except (requests.RequestException, ValueError) as error:
        causes = (cause for kind, cause in _FAILURES.items() if isinstance(error, kind))
        # Not chained: the library's own message holds the whole address.
        raise WebError(f"{name} {next(causes, 'broke off its answer')}.") from None
