import json
from pathlib import Path

from surface import surface


def test_all_that_release_1_0_0_offered_is_still_there(tmp_path):
    now = surface(tmp_path)
    released = json.loads((Path(__file__).parent / "v1/surface.json").read_text())
    lost = {part: sorted(set(names) - set(now[part])) for part, names in released.items()}
    assert not {part: names for part, names in lost.items() if names}
    assert now["detect csv"][: len(released["detect csv"])] == released["detect csv"]
