import pytest
from ticking import FIRST, Noc, traffic


@pytest.fixture
def noc(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("TMANOM_WEBHOOK_URL", raising=False)
    return Noc(cli, tmp_path)


@pytest.fixture
def started(noc):
    """A monitor that has had its first tick, on a file that holds the future too."""
    noc.save(traffic())
    assert noc.tick(FIRST) == []
    return noc
