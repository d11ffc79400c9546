import json
from pathlib import Path

import pytest
from surface import surface

# Changed on purpose, and told in docs/stability.md.
CHANGED = {"--sizes defaults to 0.5%-32%"}
# Recorded, though no page of a release shows them.
UNDOCUMENTED = {"tmanom.Event": {"factor"}}


@pytest.fixture(scope="module")
def now(tmp_path_factory):
    return surface(tmp_path_factory.mktemp("surface"))


@pytest.mark.parametrize("record", ["v1/surface.json", "v1/offered.json"])
def test_all_that_release_1_0_0_offered_is_still_there(now, record):
    released = json.loads((Path(__file__).parent / record).read_text())
    # `options` was the name of **options, which no caller could use; its keywords are recorded.
    lost = {
        part: set(facts) - {"options", *CHANGED, *UNDOCUMENTED.get(part, ()), *now.get(part, ())}
        for part, facts in released.items()
    }
    assert not {part: facts for part, facts in lost.items() if facts}
