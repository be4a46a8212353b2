"""`bench`: how fast is it here?"""

import math
import time
from contextlib import closing
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from vocoder.commands import options
from vocoder.commands.console import print_json, print_table, print_text, say
from vocoder.commands.tally import say_model
from vocoder.errors import UsageError
from vocoder.jobs.report import Started

if TYPE_CHECKING:
    from vocoder.diagnostics.kernel_speed import KernelSpeed
    from vocoder.model import Vocoder

Frames = Annotated[
    list[int] | None,
    Option("--frames", min=1, metavar="N", help="Repeatable. Default: 32, 256 and on a GPU 2048."),
]
Batch = Annotated[list[int] | None, Option("--batch", min=1, metavar="N", help="Repeatable. Default: 1.")]


def bench(
    model: options.Model = None,
    config: options.Config = None,
    changes: options.Set = None,
    seeded: options.Seeded = False,
    kernels: options.Kernels = False,
    frames: Frames = None,
    batch: Batch = None,
    push: Annotated[int, Option(min=1, metavar="N", help="Frames per push of the stream.")] = 16,
    streams: Annotated[
        int | None, Option(min=1, metavar="N", help="Also time so many streams at once.")
    ] = None,
    seconds: Annotated[float, Option(min=0, metavar="S", help="Time spent on each figure.")] = 1.0,
    device: options.Device = None,
    precision: options.Precision = "auto",
    threads: options.Threads = None,
    json: options.Json = False,
) -> None:
    """Time a model, fused and naive, or the kernels alone."""
    if kernels == bool(model):
        raise UsageError("Give either -m MODEL or --kernels.")
    options.check_device(device, precision)
    if not model:
        _bench_kernels(device, json)
        return

    from functools import cache

    from vocoder.diagnostics.machine import describe_machine
    from vocoder.diagnostics.model_speed import (
        lookahead_costs,
        peak_host_bytes,
        time_decode,
        time_stream,
        time_streams,
    )
    from vocoder.model import Vocoder

    source = options.model_source(model, config, changes)
    define, start = cache(source.seeded if seeded else source.define), time.perf_counter()
    with Vocoder.start(define, device, precision, threads=threads) as fused:
        result: dict[str, Any] = {"load_seconds": time.perf_counter() - start}
        say_model(Started.of(fused))
        gpu, used = fused.engine.gpu, fused.engine.executor.precision
        sizes = [(n, b) for n in frames or ([32, 256, 2048] if gpu else [32, 256]) for b in batch or [1]]
        result |= {
            "model": fused.name,
            "checkpoint": fused.checkpoint,
            "seeded": seeded,
            "device": fused.device,
            "precision": used,
            "notes": fused.notes,
        }
        result["fused"] = [asdict(time_decode(fused, *size, seconds)) for size in sizes]
        result["stream"] = asdict(time_stream(fused, push, seconds)) if fused.streams else None
        result["lookaheads"] = list(map(asdict, lookahead_costs(fused, push))) if fused.streams else []
        result["streams"] = asdict(time_streams(fused, streams, push, seconds)) if streams else None
        result["max_frames"] = fused.max_frames
        result |= {"peak_host_bytes": peak_host_bytes(), "peak_gpu_bytes": gpu and gpu.device.peak_allocated}
        result["machine"] = describe_machine(gpu, fused.engine.executor)
        profile = _profile(fused, max(sizes)[0])
    with Vocoder.start(
        define, f"vulkan:{gpu.index}" if gpu else "cpu", used, fuse=False, threads=threads
    ) as naive:
        longest = naive.max_frames or math.inf
        result["naive"] = [
            asdict(time_decode(naive, n, b, seconds)) if n <= longest else None for n, b in sizes
        ]
    if json:
        print_json(result | {"profile": list(map(_fields, profile))})
    else:
        _print_model(result)
        if profile:
            print("\nGPU time by kernel, one chunk of the longest clip:\n")
            _print_kernels(profile)


def _profile(model: "Vocoder", frames: int) -> "list[KernelSpeed]":
    if not (model.engine.gpu and model.engine.gpu.device.timestamp_bits):
        return []
    from vocoder.diagnostics.kernel_speed import profile
    from vocoder.executors.vulkan.executor import VulkanExecutor

    assert isinstance(model.engine.executor, VulkanExecutor)
    return profile(model.engine.executor, model.takes.example_features(frames))


def _bench_kernels(device: str | None, json: bool) -> None:
    from vocoder.runtime.devices import device_request, open_gpu

    if (request := device_request(device)) == "cpu":
        raise UsageError("--kernels times GPU kernels. To time the CPU, give -m MODEL.")
    with closing(open_gpu(request)) as gpu:
        from vocoder.diagnostics.kernel_speed import time_kernels
        from vocoder.diagnostics.machine import describe_machine

        say(f"Timing the kernels on {gpu.description}")
        speeds = list(time_kernels(gpu))
        machine = describe_machine(gpu)
    if json:
        print_json({"device": gpu.description, "machine": machine, "kernels": list(map(_fields, speeds))})
    else:
        _print_kernels(speeds)


def _print_model(result: dict[str, Any]) -> None:
    memory = [
        f"{result[f'peak_{key}_bytes'] >> 20} MiB {label}"
        for key, label in (("host", "host"), ("gpu", "GPU"))
        if result[f"peak_{key}_bytes"]
    ]
    print(f"Load: {result['load_seconds']:.2f} s. Peak memory: {', '.join(memory) or 'unknown'}.\n")
    rows: list[tuple[object, ...]] = [
        ("Frames", "Batch", "First call", "Median", "p95", "Real time", "Samples/s", "Naive", "Gain")
    ]
    for fused, naive in zip(result["fused"], result["naive"], strict=True):
        times = (_ms(fused[key]) for key in ("first_call", "median", "p95"))
        rates = f"{fused['times_real_time']:.1f}x", f"{fused['samples_per_second'] / 1e6:.3g}M"
        gain = "too long", "-"
        if naive:
            gain = _ms(naive["median"]), f"{naive['median'] / fused['median']:.1f}x"
        rows.append((fused["frames"], fused["batch"], *times, *rates, *gain))
    print_table(rows)
    if not (stream := result["stream"]):
        limit = f", of up to {result['max_frames']:,} frames here" if result["max_frames"] else ""
        print_text(f"\nThis model cannot stream: it decodes whole clips{limit}.")
        return
    print_text(
        f"\nStream of {stream['push_frames']}-frame pushes: {_ms(stream['back_to_back'])} each back to back, "
        f"{_ms(stream['paced'])} paced, {stream['extra_work']:.2f}x the arithmetic of a whole decode.\n"
        f"First audio after {_ms(stream['first_audio'])} of computing; "
        f"look-ahead {_ms(stream['lookahead_seconds'])}."
    )
    if costs := [f"{1e3 * cost['seconds']:.0f} ms: {cost['snr']:.0f} dB" for cost in result["lookaheads"]]:
        print_text(f"Shorter look-aheads, against a whole decode: {', '.join(costs)}.")
    if crowd := result["streams"]:
        whole = max(speed["frames"] * speed["batch"] / speed["median"] for speed in result["fused"])
        print_text(
            f"{crowd['streams']} streams at once: {_ms(crowd['median'])} for a push to each. That is "
            f"{crowd['frames_per_second'] / whole:.0%} of the best rate above, and would keep "
            f"{crowd['live_streams']:.1f} streams live."
        )


def _print_kernels(speeds: "list[KernelSpeed]") -> None:
    cells = [
        (
            s.kernel,
            s.type,
            s.dispatches,
            _ms(s.seconds),
            f"{s.gigabytes_per_second:.1f}",
            f"{s.teraflops:.3g}" if s.flops else "-",
        )
        for s in speeds
    ]
    print_table([("Kernel", "Type", "Dispatches", "Time", "GB/s", "TFLOP/s"), *cells])


def _fields(speed: "KernelSpeed") -> dict[str, Any]:
    return asdict(speed) | {"gigabytes_per_second": speed.gigabytes_per_second, "teraflops": speed.teraflops}


def _ms(seconds: float) -> str:
    return f"{1e3 * seconds:.3f} ms" if seconds < 0.01 else f"{1e3 * seconds:.1f} ms"
