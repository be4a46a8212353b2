"""Draws the README's chart from what `side_by_side --json` wrote.

python -m benchmarks.chart rows.json "NVIDIA H100" docs/speed.svg
"""

import json
import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

FRAMES = 2048
AUDIO_SECONDS = FRAMES * 256 / 24_000


def draw(rows: Path, device: str, picture: Path) -> None:
    same = [row for row in json.loads(rows.read_text()) if row["frames"] == FRAMES]
    theirs = [row for row in same if row["side"] == "upstream"]
    fastest = min(theirs, key=lambda row: row["milliseconds"])
    bars = {
        "PyTorch, as published": theirs[0]["milliseconds"],
        f"PyTorch, fastest mode\n({fastest['mode']})": fastest["milliseconds"],
        "vocoder, default settings": same[0]["milliseconds"],
    }
    figure = Figure(figsize=(8, 2.3), layout="constrained")
    axes = figure.subplots()
    drawn = axes.barh(list(bars), list(bars.values()), color=["#b8b8b8", "#b8b8b8", "#1f6fb2"])
    axes.bar_label(drawn, fmt="%.1f ms", padding=4)
    axes.set_title(f"BigVGAN-v2, {AUDIO_SECONDS:.0f} s of audio, {device}", loc="left")
    axes.set(xticks=[], xlim=(0, 1.13 * max(bars.values())))
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(picture, metadata={"Date": None})


if __name__ == "__main__":
    draw(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
