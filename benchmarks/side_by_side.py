"""Times vocoder and upstream PyTorch on the same seeded weights in one run, and prints ratio and SNR.

python -m benchmarks.side_by_side -m bigvgan_v2_24khz_100band_256x --frames 32 256 2048 16384
python -m benchmarks.side_by_side -m dac_44khz snac_24khz --audio-seconds 1 20
"""

import argparse
import json
import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from vocoder import Vocoder, VocoderError
from vocoder.common.arrays import snr
from vocoder.diagnostics.timing import measure
from vocoder.loading.definition import ModelSource
from vocoder.runtime.engine import PROMISED_SNR


@dataclass(frozen=True)
class Row:
    model: str
    frames: int
    side: str
    mode: str
    milliseconds: float
    snr: float  # against upstream in fp32
    gpu_megabytes: int | None = None


class PeerProcess:
    """Upstream, in a process that is replaced after any failure: a CUDA error spoils all later calls."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._pool: ProcessPoolExecutor | None = None

    def ask(self, name: str, method: str, *arguments: object) -> Any:
        """The result of a method of the model's `Peer`, or None if it failed."""
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self._pool.submit(_ask_peer, name, self._device, method, *arguments).result()
        except Exception as error:
            print(f"{name}: upstream FAILED in {method}{arguments}: {error!r:.600}", flush=True)
            self.close()
            return None

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()
        self._pool = None


def _ask_peer(name: str, device: str, method: str, *arguments: object) -> Any:
    return getattr(_peer(name, device), method)(*arguments)


@lru_cache(maxsize=1)
def _peer(name: str, device: str) -> Any:
    from benchmarks.peer_modes import Peer

    return Peer(name, device)


def run(name: str, peer: PeerProcess, options: argparse.Namespace) -> Iterator[Row]:
    definition = ModelSource(name).seeded()
    takes = definition.architecture.takes
    asked = [round(seconds * takes.sample_rate / takes.hop) for seconds in options.audio_seconds or ()]
    lengths = [takes.usable_frames(frames) for frames in asked or options.frames]
    references = {frames: peer.ask(name, "portable_reference", frames) for frames in lengths}
    if any(reference is None for reference in references.values()):
        return

    settings = [(precision, "") for precision in options.precision] + [("auto", "1")] * options.no_matrices
    for precision, no_matrices in settings:
        os.environ["VOCODER_NO_MATRICES"] = no_matrices
        try:
            with Vocoder.start(lambda: definition, options.device, precision) as model:
                mode = f"{precision} ({model.precision})" if precision == "auto" else precision
                mode, gpu = mode + ", no matrices" * bool(no_matrices), model.engine.gpu
                print(
                    f"{name}, seeded weights, on {model.device}: {mode}", *model.notes, sep="; ", flush=True
                )
                for frames, reference in references.items():
                    inputs = takes.example_inputs(frames, optional=True)
                    decode = partial(model.decode, takes.example(frames), layout="bands-first", inputs=inputs)
                    accuracy, own = snr(reference, decode().ravel()), takes.example_inputs(frames)
                    speed = measure(
                        partial(decode, inputs=own) if options.own_source else decode, options.seconds
                    )
                    memory = gpu and gpu.device.peak_allocated >> 20
                    yield Row(name, frames, "vocoder", mode, 1e3 * speed.median, accuracy, memory)
        except VocoderError as error:
            print(f"{name}: vocoder FAILED in {precision}: {error}", flush=True)

    for mode in peer.ask(name, "mode_names") or ():
        if _wanted(mode, options):
            for frames in lengths:
                if result := peer.ask(name, "time", mode, frames, options.seconds, options.own_source):
                    yield Row(name, frames, "upstream", mode, *result)


def _wanted(mode: str, options: argparse.Namespace) -> bool:
    if "torch.compile" not in mode:
        return True
    return options.compile == [] or not set(options.compile or ()).isdisjoint(mode.split(", "))


def report(rows: list[Row]) -> None:
    for frames in dict.fromkeys(row.frames for row in rows):
        same = [row for row in rows if row.frames == frames]
        rivals = [row.milliseconds for row in same if row.side == "upstream" and row.snr >= PROMISED_SNR]
        print(f"{frames} frames")
        for row in same:
            counted = rivals and row.snr >= PROMISED_SNR
            ratio = f"{min(rivals) / row.milliseconds:5.2f}x" if counted else "not counted"
            memory = f"  {row.gpu_megabytes} MiB" if row.gpu_megabytes else ""
            print(
                f"  {row.side:9}{row.mode:38}{row.milliseconds:10.3f} ms {row.snr:6.1f} dB  {ratio}{memory}",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "-m", "--model", nargs="+", default=["bigvgan_v2_24khz_100band_256x"], help="catalog names"
    )
    lengths = parser.add_mutually_exclusive_group()
    lengths.add_argument("--frames", nargs="+", type=int, default=[32, 256, 2048, 16384])
    lengths.add_argument("--audio-seconds", nargs="+", type=float, help="lengths in seconds of audio")
    parser.add_argument("--device", default="vulkan", help="with cpu, upstream runs on the CPU too")
    parser.add_argument("--precision", nargs="+", default=["auto"])
    parser.add_argument(
        "--compile",
        nargs="*",
        choices=["fp32", "TF32 convs", "TF32", "fp16"],
        help="add torch.compile, on a GPU at these precisions or at all. It takes minutes per length",
    )
    parser.add_argument("--no-matrices", action="store_true", help="also run as on a GPU without them")
    parser.add_argument(
        "--own-source", action="store_true", help="Kokoro and HiFT make their source, and are not given one"
    )
    parser.add_argument("--seconds", type=float, default=1.0, help="for each figure")
    parser.add_argument("--json", type=Path, help="also write the rows here")
    options = parser.parse_args()
    rows: list[Row] = []
    with closing(PeerProcess("cpu" if options.device == "cpu" else "cuda")) as peer:
        for name in options.model:
            for row in run(name, peer, options):
                rows.append(row)
                if options.json:  # after every figure, so that a run that is cut short leaves its results
                    options.json.write_text(json.dumps(list(map(asdict, rows)), indent=1))
            report([row for row in rows if row.model == name])


if __name__ == "__main__":
    main()
