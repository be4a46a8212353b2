"""Times vocoder and upstream PyTorch on the same seeded weights in one run, and prints ratio and SNR.

python -m benchmarks.side_by_side -m bigvgan_v2_24khz_100band_256x --frames 32 256 2048 16384
"""

import argparse
import json
import os
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.peer_modes import Peer
from vocoder import Vocoder, catalog
from vocoder.architectures.families import read_architecture
from vocoder.architectures.seeded import SeededWeights
from vocoder.arrays import Floats, snr
from vocoder.definition import Definition
from vocoder.mel.speech import speech_like_mel
from vocoder.runtime.engine import PROMISED_SNR
from vocoder.timing import measure


@dataclass(frozen=True)
class Row:
    model: str
    frames: int
    side: str
    mode: str
    milliseconds: float
    snr: float  # against upstream in fp32
    gpu_megabytes: int | None = None


def run(name: str, options: argparse.Namespace) -> list[Row]:
    config, weights = catalog.catalog()[name].config, SeededWeights()
    architecture = read_architecture(config, name)
    definition = Definition(name, architecture, architecture.build(weights), f"seeded {config}")
    with redirect_stdout(None):  # upstream prints as it builds
        peer = Peer(config, name, weights.made, on_gpu=options.device != "cpu")
    mels = {frames: speech_like_mel(architecture.recipe, frames) for frames in options.frames}
    references = {frames: peer.portable_reference(mel) for frames, mel in mels.items()}
    own_references = {frames: peer.reference(mel) for frames, mel in mels.items()}

    def timed(reference: Floats, decode: Callable[[], Floats]) -> tuple[float, float]:
        accuracy = snr(reference, decode())
        return 1e3 * measure(decode, options.seconds).median, accuracy

    rows = []
    settings = [(precision, "") for precision in options.precision] + [("auto", "1")] * options.no_matrices
    for precision, no_matrices in settings:
        os.environ["VOCODER_NO_MATRICES"] = no_matrices
        with Vocoder.start(lambda: definition, options.device, precision) as model:
            mode = f"{precision} ({model.precision})" if precision == "auto" else precision
            mode, gpu = mode + ", no matrices" * bool(no_matrices), model.engine.gpu
            print(f"{name}, seeded weights, on {model.device}: {mode}", flush=True)
            for frames, mel in mels.items():
                result = timed(references[frames], partial(model.decode, mel))
                rows.append(
                    Row(name, frames, "vocoder", mode, *result, gpu and gpu.device.peak_allocated >> 20)
                )
    for peer_mode in peer.modes(options.compile):
        for frames, mel in mels.items():
            rows.append(
                Row(
                    name,
                    frames,
                    "upstream",
                    peer_mode.name,
                    *timed(own_references[frames], peer_mode.prepare(mel)),
                )
            )
    return rows


def report(rows: list[Row]) -> None:
    for frames in dict.fromkeys(row.frames for row in rows):
        same = [row for row in rows if row.frames == frames]
        best = min(row.milliseconds for row in same if row.side == "upstream" and row.snr >= PROMISED_SNR)
        print(f"{frames} frames")
        for row in same:
            ratio = f"{best / row.milliseconds:5.2f}x" if row.snr >= PROMISED_SNR else "not counted"
            memory = f"  {row.gpu_megabytes} MiB" if row.gpu_megabytes else ""
            print(
                f"  {row.side:9}{row.mode:32}{row.milliseconds:9.2f} ms {row.snr:6.1f} dB  {ratio}{memory}",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "-m", "--model", nargs="+", default=["bigvgan_v2_24khz_100band_256x"], help="catalog names"
    )
    parser.add_argument("--frames", nargs="+", type=int, default=[32, 256, 2048, 16384])
    parser.add_argument("--device", default="vulkan", help="with cpu, upstream runs on the CPU too")
    parser.add_argument("--precision", nargs="+", default=["auto"])
    parser.add_argument(
        "--compile", action="store_true", help="add torch.compile, which takes minutes per length"
    )
    parser.add_argument("--no-matrices", action="store_true", help="also run as on a GPU without them")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each figure")
    parser.add_argument("--json", type=Path, help="also write the rows here")
    options = parser.parse_args()
    results: list[dict[str, Any]] = []
    for name in options.model:
        rows = run(name, options)
        report(rows)
        results += map(asdict, rows)
        if options.json:
            options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
