"""One picture of two paths' spectrograms and of their difference's."""

from collections.abc import Sequence
from typing import BinaryIO

from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from vocoder.common.arrays import Floats
from vocoder.listening.spectrogram import COLOURS, RANGE_DB, levels, scale_top


def draw(
    file: BinaryIO, title: str, labels: Sequence[str], expected: Floats, made: Floats, sample_rate: int
) -> None:
    """The two sounds are [samples, channels]."""
    panels = [levels(audio.mean(axis=1), sample_rate) for audio in (expected, made, made - expected)]
    tops = map(scale_top, (panels[0], panels[0], panels[2]))
    colours = LinearSegmentedColormap.from_list("levels", COLOURS)
    extent = (0, len(made) / sample_rate, 0, sample_rate / 2)

    figure = Figure(figsize=(11, 8), layout="constrained")
    axes = figure.subplots(3, sharex=True)
    names = (*labels, "difference, on a colour scale of its own")
    for axis, name, panel, top in zip(axes, names, panels, tops, strict=True):
        image = axis.imshow(
            panel, colours, aspect="auto", origin="lower", extent=extent, vmin=top - RANGE_DB, vmax=top
        )
        axis.set(title=name, ylabel="Hz")
        figure.colorbar(image, ax=axis, label="dBFS")
    axes[-1].set_xlabel("seconds")
    figure.suptitle(title, parse_math=False)
    figure.savefig(file, format="png", dpi=110)
