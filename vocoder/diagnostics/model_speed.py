"""Times a loaded model through its public interface, from host arrays to host arrays."""

import sys
import time
from dataclasses import dataclass
from functools import partial

import numpy as np

from vocoder.diagnostics.timing import measure, once
from vocoder.model import Vocoder

PACED_PUSHES = 20


@dataclass(frozen=True)
class DecodeSpeed:
    frames: int
    batch: int
    first_call: float  # seconds
    median: float
    p95: float
    times_real_time: float
    samples_per_second: float


@dataclass(frozen=True)
class StreamSpeed:
    push_frames: int
    lookahead_seconds: float
    first_audio: float  # seconds of computing until the first samples, with frames at hand
    back_to_back: float  # median seconds per push
    paced: float  # with pushes arriving at real time, when a GPU's clock may drop
    extra_work: float  # arithmetic per frame, against a whole decode


def time_decode(model: Vocoder, frames: int, batch: int, seconds: float) -> DecodeSpeed:
    frames = model.takes.usable_frames(frames)
    decode = partial(
        model.decode,
        model.takes.example(frames, (batch,)),
        layout=model.takes.example_layout,
        inputs=model.takes.example_inputs(frames),
    )
    first, steady = once(decode), measure(decode, seconds)
    rate = batch * model.samples(frames) / steady.median
    return DecodeSpeed(frames, batch, first, steady.median, steady.p95, rate / model.sample_rate, rate)


def time_stream(model: Vocoder, push_frames: int, seconds: float) -> StreamSpeed:
    push_frames, block = model.takes.example_push(push_frames)

    def first_audio() -> None:
        stream = model.stream(mel_scale="as-is", inputs=model.takes.example_inputs())
        while not len(stream.push(block)):
            pass

    stream, context = (
        model.stream(mel_scale="as-is", inputs=model.takes.example_inputs()),
        model.engine.executor.context,
    )
    stream.push(model.takes.example(context.margin + context.min_frames))
    push = partial(stream.push, block)
    first, steady = measure(first_audio, seconds / 2), measure(push, seconds)
    period, paced = push_frames * model.hop / model.sample_rate, []
    for _ in range(max(1, round(PACED_PUSHES * min(seconds, 1)))):
        paced.append(once(push))
        time.sleep(max(0, period - paced[-1]))

    work = sum(n.frame_flops * (push_frames + (h.stop - h.start) / n.rate) for n, h in context.halo.items())
    extra = work / sum(node.frame_flops * push_frames for node in context.halo)
    lookahead = stream.lookahead / model.sample_rate
    return StreamSpeed(push_frames, lookahead, first.median, steady.median, float(np.median(paced)), extra)


def peak_host_bytes() -> int | None:
    """Of this process so far."""
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
