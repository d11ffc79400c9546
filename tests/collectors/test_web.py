import gzip
import socket
import traceback
from threading import Event

import pytest
from services import HOST, serving

from tmanom.web import WebError, call

OK = b"HTTP/1.1 200 OK\r\n"


def failure(address, **extra):
    secret = "hunter" + "2"
    with pytest.raises(WebError) as raised:
        call("POST", f"{address}/{secret}", name="the hook", **extra)
    assert secret not in "".join(traceback.format_exception(raised.value))
    return raised.value


def test_no_answer_is_an_error_that_hides_the_address():
    with socket.socket() as idle:
        idle.bind((HOST, 0))
        address = f"http://{HOST}:{idle.getsockname()[1]}"
        assert "the hook cannot be reached" in str(failure(address))
        idle.listen()
        assert "did not answer in time" in str(failure(address, timeout=0.05))
        assert "stray characters" in str(failure(address, headers={"Authorization": "hunter2\n"}))


def test_a_redirect_is_a_refusal_whose_body_is_not_shown():
    def redirect(request):
        request.wfile.write(f"HTTP/1.1 302 Found\r\nLocation: /\r\n\r\n{request.path}".encode())

    with serving(redirect) as address:
        error = failure(address)
    assert (str(error), error.response.status_code) == ("the hook answered HTTP 302.", 302)


@pytest.mark.parametrize(
    "opening", [OK + b"Server: ", OK + b"Content-Length: 9999\r\n\r\n", b"HTTP/1.1 500 No\r\n\r\n"]
)
def test_an_answer_of_a_byte_at_a_time_is_given_up(opening):
    given_up = Event()

    def drip(request):
        request.wfile.write(opening)
        for _ in range(2000):
            if not given_up.wait(0.01):
                request.wfile.write(b"x")

    with serving(drip) as address:
        error = failure(address, timeout=0.2)
        given_up.set()
    assert "did not answer in time" in str(error)


@pytest.mark.parametrize(("coding", "pack"), [(b"identity", bytes), (b"gzip", gzip.compress)])
def test_an_answer_has_a_limit_of_size(coding, pack):
    def flood(request):
        request.wfile.write(OK + b"Content-Encoding: %s\r\n\r\n%s" % (coding, pack(bytes(2 << 20))))

    with serving(flood) as address:
        assert len(call("GET", address, name="it", max_bytes=2 << 20).content) == 2 << 20
        assert "more than 1 MiB" in str(failure(address, max_bytes=1 << 20))


def test_a_given_authorization_comes_before_netrc(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text(f"machine {HOST} login a password b")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with serving(lambda request: (200, request.headers["Authorization"])) as address:
        given = call("GET", address, name="it", headers={"Authorization": "Bearer c"})
        assert given.content == b"Bearer c"
        assert call("GET", address, name="it").content == b"Basic YTpi"
