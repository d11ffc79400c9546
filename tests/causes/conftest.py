import attacks
import pytest
import requests
import services
from collected import current_clickhouse


class Akvorado:
    def __init__(self, url, execute, *, is_current):
        self.url, self.execute, self._is_current, self._is_empty = url, execute, is_current, True

    def store(self, records):
        options = {"has_ipv6_type": self._is_current, "is_first": self._is_empty}
        for statement in attacks.akvorado(records, **options):
            self.execute(statement)
        self._is_empty = False


@pytest.fixture(params=["old", "current"])
def akvorado(request, tmp_path):
    """Debian's ClickHouse server, and the present engine through chdb."""
    if request.param == "current":
        with current_clickhouse() as (url, session):
            yield Akvorado(url, session.query, is_current=True)
        return

    def execute(statement):
        reply = requests.post(url, statement.encode(), timeout=60)
        assert reply.ok, reply.text

    with services.clickhouse(tmp_path) as url:
        yield Akvorado(url, execute, is_current=False)
