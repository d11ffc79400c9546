import json
from pathlib import Path

from surface import surface


def test_what_the_docs_of_release_1_1_0_show_is_still_there(tmp_path):
    released = json.loads(Path(__file__).with_name("surface.json").read_text())
    now = surface(tmp_path)
    lost = {part: {*facts} - {*now.get(part, ())} for part, facts in released.items()}
    assert not {part: facts for part, facts in lost.items() if facts}
