import socket
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from services import HOST

from tmanom.web import WebError, call


class Redirects(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(302)
        self.send_header("Location", self.path)
        self.end_headers()
        self.wfile.write(self.path.encode())


def failure(port, **extra):
    secret = "hunter" + "2"
    with pytest.raises(WebError) as raised:
        call("POST", f"http://{HOST}:{port}/{secret}", name="the hook", **extra)
    assert secret not in "".join(traceback.format_exception(raised.value))
    return raised.value


def test_no_answer_is_an_error_that_hides_the_address():
    with socket.socket() as idle:
        idle.bind((HOST, 0))
        port = idle.getsockname()[1]
        assert "the hook cannot be reached" in str(failure(port))
        idle.listen()
        assert "did not answer in time" in str(failure(port, timeout=0.05))
        assert "stray characters" in str(failure(port, headers={"Authorization": "hunter2\n"}))


def test_a_redirect_is_a_refusal_whose_body_is_not_shown():
    with HTTPServer((HOST, 0), Redirects) as server:
        Thread(target=server.handle_request, daemon=True).start()
        error = failure(server.server_port)
    assert (str(error), error.response.status_code) == ("the hook answered HTTP 302.", 302)
