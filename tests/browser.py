"""Open a page in headless Chromium, to see it as its readers will."""

import os
import shutil
import subprocess
import tempfile
from html.parser import HTMLParser

import pytest

FLAGS = (
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update", "--hide-scrollbars",
    "--enable-logging=stderr",
)  # fmt: skip


class Page(HTMLParser):
    """What the browser made of a file: its `elements`, its `text` and its console's `errors`."""

    def __init__(self, dom, log):
        super().__init__()
        self.elements, self.text = [], ""
        self.errors = [line for line in log.splitlines() if ":CONSOLE" in line]
        self.feed(dom)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.cdata_elem not in ("style", "script"):
            self.text += data

    def find(self, tag):
        """The attributes of each such element."""
        return [attributes for name, attributes in self.elements if name == tag]

    def assert_self_contained(self):
        """Only our script runs, nothing is fetched, and each link leads to a place on the page."""
        assert self.errors == []
        assert len(self.find("script")) == 1
        assert not {tag for tag, _ in self.elements} & {"iframe", "object", "embed"}
        pairs = [pair for _, attributes in self.elements for pair in attributes.items()]
        assert not [name for name, _ in pairs if name.startswith("on")]
        ids = [value for name, value in pairs if name == "id"]
        assert len(ids) == len(set(ids))
        links = {value for name, value in pairs if name in ("src", "href", "xlink:href")}
        assert {link for link in links if not link.startswith("data:")} <= {f"#{i}" for i in ids}


def open_page(path):
    done = _chromium(path, "--dump-dom")
    return Page(done.stdout, done.stderr)


def screenshot(path, picture, width=1200, height=1600):
    _chromium(path, f"--screenshot={picture}", f"--window-size={width},{height}")


def _chromium(path, *flags):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if program is None:
        pytest.skip("chromium is not on PATH")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += ("--no-sandbox",)  # it refuses to start as root otherwise
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        address = path if isinstance(path, str) else path.resolve().as_uri()
        command = [program, *FLAGS, *flags, f"--user-data-dir={profile}", address]
        return subprocess.run(
            command, capture_output=True, encoding="utf-8", check=True, timeout=120
        )
