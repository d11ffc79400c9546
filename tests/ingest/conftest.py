import pytest

from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import read_traffic


@pytest.fixture
def read(tmp_path):
    """Read each text, or bytes, as a file of its own: `read(text, unit="Mb/s")`."""

    def run(*contents, **options):
        paths = [tmp_path / f"file{number}.csv" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_traffic(paths, ReadOptions(**options))

    return run
