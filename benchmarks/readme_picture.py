"""Make docs/report.png: the report of the synthetic sample, down to its first event in detail.

python benchmarks/readme_picture.py    (needs chromium)
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
MOST_BYTES = 200_000
# A picture has no room for every row of the table, nor for the other events.
SHORTER = "<style>#events tr:nth-child(n+5), .event ~ *, footer { display: none }</style>"


def main():
    sys.path.insert(0, str(ROOT / "tests"))
    from browser import screenshot

    target = ROOT / "docs" / "report.png"
    with TemporaryDirectory() as folder:
        page, shot = Path(folder, "report.html"), Path(folder, "report.png")
        detect = ["detect", ROOT / "data" / "synthetic-sample.parquet", "--report", page]
        subprocess.run([sys.executable, "-m", "tmanom", *detect], check=True, capture_output=True)
        page.write_text(page.read_text(encoding="utf-8") + SHORTER, encoding="utf-8")
        screenshot(page, shot, 1200, 2000)
        picture = Image.open(shot).convert("RGB")
    bottom = np.flatnonzero((np.asarray(picture) < 255).any(axis=(1, 2)))[-1] + 24
    picture.crop((0, 0, picture.width, bottom)).quantize(256).save(target, optimize=True)
    size = target.stat().st_size
    print(f"Wrote {target}: {size / 1000:.0f} kB.")
    if size > MOST_BYTES:
        sys.exit(f"That is over {MOST_BYTES // 1000} kB.")


if __name__ == "__main__":
    main()
