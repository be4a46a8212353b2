"""One picture of two paths' spectrograms and of their difference's."""

from typing import BinaryIO

import numpy as np
from matplotlib.figure import Figure

from vocoder.diagnostics.comparison import MEL_BANDS, PathReport, log_mel

RANGE_DB = 100
FLOOR = 1e-12  # none to speak of, so that an error far below the signal still shows


def draw(file: BinaryIO, title: str, reference: PathReport, tested: PathReport, sample_rate: int) -> None:
    audio = np.nan_to_num(tested.audio, posinf=0, neginf=0)
    panels = {
        f"{reference.path}, {reference.precision}": reference.audio,
        f"{tested.path}, {tested.precision}": audio,
        f"difference (SNR {tested.snr:.1f} dB)": audio - reference.audio,
    }
    levels = [
        log_mel(np.nan_to_num(samples), sample_rate, FLOOR) * (20 / np.log(10)) for samples in panels.values()
    ]
    top, extent = levels[0].max(), (0, len(audio) / sample_rate, 0, MEL_BANDS)

    figure = Figure(figsize=(11, 8), layout="constrained")
    axes = figure.subplots(3, sharex=True)
    for axis, label, level in zip(axes, panels, levels, strict=True):
        image = axis.imshow(
            level - top, "magma", aspect="auto", origin="lower", extent=extent, vmin=-RANGE_DB, vmax=0
        )
        axis.set(title=label, ylabel="mel band")
    axes[-1].set_xlabel("seconds")
    figure.colorbar(image, ax=axes, label="dB against the reference's peak", aspect=40)
    figure.suptitle(title, parse_math=False)
    figure.savefig(file, format="png", dpi=110)
