"""Times a loaded model through its public interface, from host arrays to host arrays."""

import sys
import time
from dataclasses import dataclass
from functools import partial

import numpy as np

from vocoder.common.arrays import snr
from vocoder.diagnostics.timing import measure, once
from vocoder.model import Vocoder
from vocoder.runtime.stream import Stream

PACED_PUSHES = 20
LOOKAHEADS, LOOKAHEAD_FRAMES = (25, 50, 100, 200, 400), 80  # in ms, and the clip that they are tried on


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


@dataclass(frozen=True)
class LookaheadCost:
    seconds: float
    snr: float  # against a whole decode


@dataclass(frozen=True)
class CrowdSpeed:
    streams: int
    median: float  # seconds for one push to each
    live_streams: float  # how many would keep up with real time at this rate
    frames_per_second: float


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

    stream, context = _running_stream(model), model.engine.executor.context
    push = partial(stream.push, block)
    first, steady = measure(first_audio, seconds / 2), measure(push, seconds)
    period, paced = push_frames * model.hop / model.sample_rate, []
    for _ in range(max(1, round(PACED_PUSHES * min(seconds, 1)))):
        paced.append(once(push))
        time.sleep(max(0, period - paced[-1]))

    work = sum(n.frame_flops * (push_frames + (h.stop - h.start) / n.rate) for n, h in context.halo.items())
    extra = work / sum(node.frame_flops * push_frames for node in context.halo)
    extra = 1.0 if model.engine.executor.max_streams else extra
    lookahead = stream.lookahead / model.sample_rate
    return StreamSpeed(push_frames, lookahead, first.median, steady.median, float(np.median(paced)), extra)


def lookahead_costs(model: Vocoder, push_frames: int) -> list[LookaheadCost]:
    """On the made-up input, for each usual look-ahead that is shorter than the exact one."""
    graph, size = model.engine.graph, model.takes.example_push(push_frames)[0]
    frames = model.takes.usable_frames(max(LOOKAHEAD_FRAMES, 2 * size))
    features, exact, costs = model.takes.example_features(frames), model.engine.executor.context.lookahead, {}
    [whole] = model.decode_features([features])
    for milliseconds in LOOKAHEADS:
        if milliseconds * model.sample_rate < 1000 * exact:
            stream = model.feature_stream(milliseconds)
            parts = [
                stream.push(graph.part(features, start, start + size)) for start in range(0, frames, size)
            ]
            cost = LookaheadCost(
                stream.lookahead / model.sample_rate, snr(whole, np.vstack([*parts, stream.flush()]))
            )
            costs[stream.lookahead] = cost  # several may round up to the same
    return list(costs.values())


def time_streams(model: Vocoder, count: int, push_frames: int, seconds: float) -> CrowdSpeed:
    push_frames, block = model.takes.example_push(push_frames)
    streams = [_running_stream(model) for _ in range(count)]

    def push() -> None:
        for result in model.push_batch(streams, [block] * count):
            if isinstance(result, Exception):
                raise result

    median = measure(push, seconds).median
    rate = count * push_frames / median
    return CrowdSpeed(count, median, rate * model.hop / model.sample_rate, rate)


def _running_stream(model: Vocoder) -> Stream:
    """One that is past its clip's start."""
    stream, context = (
        model.stream(mel_scale="as-is", inputs=model.takes.example_inputs()),
        model.engine.executor.context,
    )
    stream.push(model.takes.example(context.margin + context.min_frames))
    return stream


def peak_host_bytes() -> int | None:
    """Of this process so far."""
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
