"""Times live streams on a GPU, with seeded weights: many of BigVGAN-v2, and Mimi's beside `moshi`.

python -m benchmarks.streams [-m bigvgan mimi]
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from vocoder import Vocoder
from vocoder.common.arrays import Array, snr
from vocoder.diagnostics.timing import measure, once
from vocoder.loading.definition import ModelSource
from vocoder.runtime.stream import Stream

PUSH = 16  # frames
THREAD_PUSHES = 40


def seeded(name: str, options: argparse.Namespace) -> Vocoder:
    model = Vocoder.start(ModelSource(name).seeded, options.device, options.precision)
    print(model, flush=True)
    return model


def running(model: Vocoder, count: int, clip: Array, start: int, size: int) -> tuple[list[Stream], float]:
    """Streams that have taken the clip from `start` on in pushes of `size`, and the worst one's SNR."""
    streams = [model.stream() for _ in range(count)]
    parts = [np.stack([stream.push(clip[:, :start]) for stream in streams])]
    for first in range(start, clip.shape[1], size):
        parts.append(np.stack(model.push_batch(streams, [clip[:, first : first + size]] * count)))
    audio = np.hstack(parts)
    whole = model.decode(clip)[: audio.shape[1]]
    return streams, min(snr(whole, own) for own in audio)


def bigvgan(options: argparse.Namespace) -> None:
    model = seeded("bigvgan_v2_24khz_100band_256x", options)
    long, clip = model.takes.example(options.long_frames), model.takes.example(8 * PUSH)
    block, whole = clip[:, :PUSH], options.long_frames / measure(partial(model.decode, long), 0.3).median
    print(f"  one long clip: {whole:,.0f} frames/s")

    def report(what: str, frames: int, seconds: float) -> None:
        share = frames / seconds / whole
        print(f"  {what}: {1e3 * seconds:.2f} ms, {frames / seconds:,.0f} frames/s, {share:.0%}")

    for count in options.streams:
        streams, accuracy = running(model, count, clip, 4 * PUSH, PUSH)
        seconds = measure(partial(model.push_batch, streams, [block] * count), 0.3).median
        report(f"push_batch of {count}, at {accuracy:.0f} dB", count * PUSH, seconds)

    with ThreadPoolExecutor(32) as pool:
        streams, _ = running(model, 32, clip, 4 * PUSH, PUSH)

        def from_threads() -> None:
            list(pool.map(lambda stream: [stream.push(block) for _ in range(THREAD_PUSHES)], streams))

        report("32 threads", 32 * PUSH, measure(from_threads, 0.5, least=5).median / THREAD_PUSHES)

        ten_minutes, pushes = model.takes.example(3 * options.long_frames), []

        def beside_a_decode() -> None:
            decoding = pool.submit(model.decode, ten_minutes)
            while not decoding.done():
                pushes.append(once(partial(streams[0].push, block)))
                time.sleep(0.003)

        beside_a_decode()
        pushes.clear()
        measure(beside_a_decode, 0.1, least=5)
    middle, tail = 1e3 * np.percentile(pushes, [50, 99])
    print(f"  {len(pushes)} pushes beside a long decode: median {middle:.1f} ms, 99% under {tail:.1f} ms")


def mimi(options: argparse.Namespace, count: int = 64) -> None:
    import torch
    from moshi.models.loaders import get_mimi

    from benchmarks.peer_modes import PRECISIONS, switch

    model, device = seeded("mimi", options), "cuda" if torch.cuda.is_available() else "cpu"
    for codebooks in (8, 32):
        clip = model.takes.example(136)[:codebooks]  # which fills the attention's window
        streams, accuracy = running(model, count, clip, 128, 1)
        frames = np.tile(clip[:, :1], (count, 1, 1))
        ours = measure(partial(model.push_batch, streams, frames), 0.3).median
        print(
            f"  {count} streams of {codebooks} codebooks: {1e3 * ours:.2f} ms a frame, at {accuracy:.0f} dB"
        )
        for precision in ("TF32", "fp16"):
            dtype, *tf32 = PRECISIONS[precision]
            switch(*tf32, search=True)
            peer = get_mimi(None, device=device, num_codebooks=codebooks).to(dtype)

            def step(peer: torch.nn.Module = peer, frames: Array = frames) -> None:
                peer.decode(torch.from_numpy(frames).to(device)).cpu()

            with torch.no_grad(), peer.streaming(count):
                for _ in range(4):  # it compiles and captures in its first calls
                    step()
                theirs = measure(step, 0.3).median
            print(f"    moshi, {precision}: {1e3 * theirs:.2f} ms, ratio {theirs / ours:.2f}", flush=True)


if __name__ == "__main__":
    models = {"bigvgan": bigvgan, "mimi": mimi}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("-m", "--models", nargs="+", choices=models, default=list(models))
    parser.add_argument("--streams", nargs="+", type=int, default=[1, 32, 256], help="of BigVGAN")
    parser.add_argument(
        "--long-frames", type=int, default=18_750, help="a third of the decode beside a stream"
    )
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--precision", default="auto")
    options = parser.parse_args()
    for name in options.models:
        models[name](options)
