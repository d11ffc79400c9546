import pytest
from collected import read_in_tick

from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import read_traffic


@pytest.fixture
def read(tmp_path):
    """Read each text, or bytes, as a file of its own: `read(text, unit="Mb/s")`."""

    def run(*contents, in_tick=False, **options):
        paths = [tmp_path / f"file{number}.csv" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if in_tick:
            return read_in_tick(*paths, **options)
        return read_traffic(paths, ReadOptions(**options))

    return run
