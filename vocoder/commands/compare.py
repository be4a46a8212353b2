"""`compare`: is the fast path right, on this GPU and this checkpoint?"""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from vocoder.commands import options
from vocoder.commands.console import fitting_widths, print_json, print_row, print_table, print_text, say
from vocoder.errors import DeviceError, UsageError, VocoderError, blaming

if TYPE_CHECKING:
    from vocoder.diagnostics.comparison import PathReport
    from vocoder.executors.vulkan.gpu import Gpu

BUILT_IN_FRAMES = 128


def compare(
    input: Annotated[
        Path | None, Argument(metavar="INPUT", help="A mel or tokens. Default: built in.")
    ] = None,
    model: options.Model = None,
    config: options.Config = None,
    changes: options.Set = None,
    seeded: options.Seeded = False,
    kernels: options.Kernels = False,
    device: options.Device = None,
    precision: options.Precision = "auto",
    threads: options.Threads = None,
    mel_scale: options.MelScale = "auto",
    layout: options.Layout = "auto",
    key: options.Key = None,
    seed: options.Seed = 0,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write both WAVs, their difference and a page to listen on.")
    ] = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Check fused against naive, and the GPU against the CPU."""
    if kernels == bool(model) or (kernels and (input or out)):
        raise UsageError("Give either -m MODEL or, on its own, --kernels.")
    options.check_device(device, precision)
    if not model:
        with _gpu_if_any(device, precision) as gpu:
            raise Exit(0 if _compare_kernels(gpu, json) else 1)

    from vocoder.diagnostics.comparison import compare_paths
    from vocoder.diagnostics.evidence import PICTURE, SOUNDS, write_evidence
    from vocoder.inputs.kind import InputOptions
    from vocoder.listening.folder import Contents, check_folder
    from vocoder.runtime.source import with_source

    if out:
        check_folder(out, overwrite, [*SOUNDS, PICTURE])
    source = options.model_source(model, config, changes)
    definition = source.seeded() if seeded else source.define()
    takes = definition.architecture.takes
    if input:
        clips = takes.open(input, InputOptions(layout, mel_scale, seed, key))
        if len(clips) > 1:
            raise VocoderError(f"{input}: it holds {len(clips)} clips, and compare takes one.")
        features = with_source(definition.graph, clips[0].read(), threads)
    else:
        features = takes.example_features(BUILT_IN_FRAMES, seed)
    with _gpu_if_any(device, precision) as gpu, blaming(str(input)) if input else nullcontext():
        reports = compare_paths(definition, features, gpu, precision, threads)
    passed = all(report.passed for report in reports)
    if json:
        print_json(
            {
                "model": definition.name,
                "checkpoint": definition.checkpoint,
                **_where(gpu),
                "passed": passed,
                "paths": list(map(_fields, reports)),
            }
        )
    else:
        origin = f" ({definition.checkpoint})" if definition.checkpoint else ""
        print_text(f"{definition.name}{origin}, {definition.graph.frames(features)} frames")
        print_text("Device: {device}\nDriver: {driver}\n".format(**_where(gpu)))
        _print_paths(reports)
    if out:
        where = "on {device}, driver {driver}".format(**_where(gpu))
        summary = Contents(f"{definition.name} {where}", _paths_table(reports), [_fusions(reports[-1])], [])
        clip = str(input or "The built-in input")
        say(f"Wrote {write_evidence(out, summary, clip, reports, takes.sample_rate, overwrite)}")
    raise Exit(0 if passed else 1)


@contextmanager
def _gpu_if_any(device: str | None, precision: str) -> Iterator["Gpu | None"]:
    from vocoder.runtime.devices import device_request, open_gpu

    request, gpu = device_request(device), None
    try:
        gpu = None if request == "cpu" else open_gpu(request)
    except DeviceError as error:
        if request != "auto" or precision not in ("auto", "fp32"):
            raise
        say(f"note: {error.with_flags}")
    if gpu is None:
        say("No GPU is in use, so this compares fused and naive on the CPU.")
        yield None
    else:
        with closing(gpu):
            yield gpu


def _where(gpu: "Gpu | None") -> dict[str, str]:
    return {
        "device": gpu.description if gpu else "cpu",
        "driver": gpu.capabilities.driver if gpu else "none",
    }


def _compare_kernels(gpu: "Gpu | None", json: bool) -> bool:
    """Prints each check as it ends, so that a driver's crash leaves the earlier ones."""
    from vocoder.diagnostics.kernel_cases import CASES
    from vocoder.diagnostics.kernel_checks import check_kernels
    from vocoder.diagnostics.machine import describe_machine

    say("Checking the kernels on {device}, driver {driver}".format(**_where(gpu)))
    header = ("Kernel", "Rows x channels", "Type", "NMSE", "Limit", "Stray bytes", "")
    widest = [(case.name, "100000 x 19", "split", "0.0e+00", "", "", "FAILED") for case in CASES]
    widths = fitting_widths([header, *widest])
    show = partial(print_row, widths=widths, file=sys.stderr if json else sys.stdout)
    show(header)
    checks = []
    for c in check_kernels(gpu):
        show(
            (c.kernel, c.shape, c.type, f"{c.nmse:.1e}", f"{c.limit:.0e}", c.stray_bytes, _verdict(c.passed))
        )
        checks.append(c)
    passed = sum(check.passed for check in checks)
    if json:
        rows = [asdict(check) | {"passed": check.passed} for check in checks]
        print_json(
            {
                **_where(gpu),
                "machine": describe_machine(gpu),
                "passed": passed == len(checks),
                "kernels": rows,
            }
        )
    else:
        print(f"\n{passed} of {len(checks)} checks passed.")
    return passed == len(checks)


def _paths_table(reports: "list[PathReport]") -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [
        (
            "Path",
            "Precision",
            "NMSE",
            "SNR",
            "Limit",
            "Largest error",
            "Log-mel",
            "Time",
            "Dispatches",
            "Result",
        )
    ]
    for r in reports:
        errors = (
            f"{r.nmse:.1e}",
            f"{r.snr:.1f} dB",
            f"{r.limit:.0f} dB",
            f"{r.largest_error:.1e}",
            f"{r.log_mel_distance:.1e}",
        )
        verdict = "OVERFLOW" if r.overflowed else "reference" if r is reports[0] else _verdict(r.passed)
        shown = ("-",) * len(errors) if r is reports[0] else errors
        rows.append((r.path, r.precision, *shown, f"{1e3 * r.seconds:.2f} ms", str(r.dispatches), verdict))
    return rows


def _fusions(report: "PathReport") -> str:
    return "Fusions: " + ", ".join(f"{name} x{count}" for name, count in report.fusions.items())


def _print_paths(reports: "list[PathReport]") -> None:
    print_table(list(zip(*_paths_table(reports), strict=True)))  # a column for each path is narrower
    print_text(f"\n{_fusions(reports[-1])}")
    for report in reports:
        if report.layers:
            first = report.first_divergence
            where = f"first diverges at {first.name} ({first.op})" if first else "diverges in its last step"
            print_text(f"\n{report.path} {where}. Layers, around the largest error:\n")
            cells = [
                (
                    ">" if x is first else "",
                    x.name,
                    x.op,
                    f"{x.snr:.1f} dB",
                    f"{x.peak:.4g}",
                    f"{x.reference_peak:.4g}",
                )
                for x in report.layers
            ]
            print_table([("", "Layer", "Op", "SNR", "Peak", "Reference peak"), *cells])


def _fields(report: "PathReport") -> dict[str, Any]:
    first = report.first_divergence
    fields = asdict(report) | {"passed": report.passed, "first_divergence": first and first.name}
    del fields["audio"]
    return fields


def _verdict(passed: bool) -> str:
    return "ok" if passed else "FAILED"
