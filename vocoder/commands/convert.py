"""`decode`, `mel`, `resynth` and `demo`: the commands that turn files into files."""

import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from vocoder.commands import options
from vocoder.commands.console import say
from vocoder.commands.tally import say_model, tallying, target_name
from vocoder.common.folders import MODELS
from vocoder.errors import UsageError
from vocoder.jobs.report import PassedOver, Started

if TYPE_CHECKING:
    from vocoder.jobs.convert import Job, LazyModel
    from vocoder.jobs.plan import Plan

_NO_MODEL = "Name the model with -m. There is no default, because the wrong one gives noise."
_NEIGHBOURS = 64  # files that are asked for their layout, when a square mel does not tell its own


def decode(
    inputs: options.Inputs,
    model: options.Model = None,
    output: options.Output = None,
    config: options.Config = None,
    changes: options.Set = None,
    device: options.Device = None,
    precision: options.Precision = "auto",
    threads: options.Threads = None,
    no_fuse: options.NoFuse = False,
    mel_scale: options.MelScale = "auto",
    layout: options.Layout = "auto",
    key: options.Key = None,
    seed: options.Seed = 0,
    lookahead_ms: options.LookaheadMs = None,
    sample_rate: options.SampleRate = None,
    format: options.AudioContainer = None,
    subtype: options.Subtype = "pcm16",
    raw: options.Raw = False,
    overwrite: options.Overwrite = False,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
) -> None:
    """Turn mels, or a codec's tokens, into audio.

    Reads NumPy, safetensors and PyTorch files. `-` reads a mel from stdin, as little-endian float32
    [frames, bands], and writes audio to stdout as the frames arrive.
    """
    from vocoder.inputs.kind import InputOptions
    from vocoder.jobs.convert import DecodeJob, LazyModel
    from vocoder.jobs.plan import DECODE, PIPE, plan

    work = plan(inputs, output, DECODE, overwrite=overwrite, raw=raw, scheduler=scheduler, format=format)
    _refuse_float_flac(format, subtype)
    if PIPE in inputs and layout == "bands-first":
        raise UsageError("stdin is always [frames, bands]. Transpose the mel, and drop --layout.")
    if lookahead_ms is not None and PIPE not in inputs:
        raise UsageError("--lookahead-ms is for a live input on stdin. A file is always decoded exactly.")
    if not model:
        raise _no_model(None if PIPE in inputs else work.tasks[0].source)
    source = options.model_source(model, config, changes)
    options.check_device(device or ("auto" if scheduler else None), precision)
    neighbours = tuple(task.source.absolute() for task in work.tasks[:: len(work.tasks) // _NEIGHBOURS + 1])
    job = DecodeJob(
        sample_rate, subtype, raw, InputOptions(layout, mel_scale, seed, key, neighbours), lookahead_ms
    )
    with closing(LazyModel(source, device, precision, not no_fuse, threads)) as lazy:
        _run(job, lazy, work, scheduler, json)


def mel(
    inputs: options.Audio,
    model: options.Model = None,
    output: options.Output = None,
    config: options.Config = None,
    changes: options.Set = None,
    format: options.MelContainer = None,
    overwrite: options.Overwrite = False,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
) -> None:
    """Turn audio into the model's own kind of mel.

    Writes <stem>.mel.npz, which also holds the recipe, or with --format npy a plain <stem>.npy.
    """
    from vocoder.jobs.convert import MelJob
    from vocoder.jobs.manifest import Manifest
    from vocoder.jobs.plan import MEL, plan

    options.refuse_stdin(inputs)
    work = plan(inputs, output, MEL, overwrite=overwrite, scheduler=scheduler, format=format)
    if not model:
        raise _no_model()
    recipe = options.model_source(model, config, changes).describe().recipe
    manifest = Manifest(work.folder.absolute()) if work.folder and format == "npy" else None
    _run(MelJob(recipe, manifest), None, work, scheduler, json)


def resynth(
    inputs: options.Audio,
    model: options.Model = None,
    output: options.Output = None,
    config: options.Config = None,
    changes: options.Set = None,
    device: options.Device = None,
    precision: options.Precision = "auto",
    threads: options.Threads = None,
    no_fuse: options.NoFuse = False,
    sample_rate: options.SampleRate = None,
    format: options.AudioContainer = None,
    subtype: options.Subtype = "pcm16",
    raw: options.Raw = False,
    overwrite: options.Overwrite = False,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
) -> None:
    """Turn audio into a mel and back, to hear what a model does.

    Writes <stem>.resynth.wav, with the input's length, sample rate and channels.
    """
    from vocoder.jobs.convert import LazyModel, ResynthJob
    from vocoder.jobs.plan import RESYNTH, plan

    options.refuse_stdin(inputs)
    work = plan(inputs, output, RESYNTH, overwrite=overwrite, raw=raw, scheduler=scheduler, format=format)
    _refuse_float_flac(format, subtype)
    if not model:
        raise _no_model()
    source = options.model_source(model, config, changes)
    _ = source.describe().recipe  # refuses a codec or an unknown recipe, once and before any download
    options.check_device(device or ("auto" if scheduler else None), precision)
    with closing(LazyModel(source, device, precision, not no_fuse, threads)) as lazy:
        _run(ResynthJob(sample_rate, subtype, raw), lazy, work, scheduler, json)


def demo(
    output: Annotated[
        str | None,
        Option(
            "--output", "-o", metavar="PATH", help="A file, a folder, or - for stdout. Default: demo.wav."
        ),
    ] = None,
    device: options.Device = None,
    precision: options.Precision = "auto",
    threads: options.Threads = None,
    no_fuse: options.NoFuse = False,
    sample_rate: options.SampleRate = None,
    subtype: options.Subtype = "pcm16",
    overwrite: options.Overwrite = False,
) -> None:
    """Decode a bundled mel with the bundled model, offline."""
    from vocoder.jobs.convert import DecodeJob, LazyModel
    from vocoder.jobs.plan import DECODE, plan
    from vocoder.loading.definition import ModelSource

    options.check_device(device, precision)
    [task] = plan([MODELS / "starter/demo.npy"], output or "demo.wav", DECODE, overwrite=overwrite).tasks
    with closing(LazyModel(ModelSource(MODELS / "starter"), device, precision, not no_fuse, threads)) as lazy:
        [result] = DecodeJob(sample_rate, subtype).outputs(
            replace(task, target_was_chosen=bool(output)), lazy
        )
        wanted = result.destination.claim()
        [[mel]], model = result.blocks, lazy.get()
        # Decoded even if the file is there, since a second run is often to try another device.
        if model.engine.gpu:  # its first decode also allocates memory and records commands
            model.decode_features([mel])
        began = time.perf_counter()
        audio = model.decode_features([mel])
        elapsed, seconds = time.perf_counter() - began, len(audio[0]) / model.sample_rate
        say_model(Started.of(model))
        say(f"Decoded {seconds:.1f} s of speech in {elapsed:.3f} s, {seconds / elapsed:,.1f}x real time")
        if wanted:
            with result.writing(model, lambda event: None) as write:
                write(audio)
    say(f"Wrote {target_name(task.target)}" if wanted else f"{task.target} is already there")


def _run(job: "Job", model: "LazyModel | None", work: "Plan", scheduler: str | None, json: bool) -> None:
    from vocoder.jobs.plan import PIPE, refuse_collisions

    if json and any(task.target == PIPE for task in work.tasks):
        raise UsageError("--json and the output cannot share stdout. Name a file with -o.")
    refuse_collisions(work.tasks, partial(job.count_outputs, model))
    with tallying([task.source for task in work.tasks], json) as report:
        report(PassedOver(work.passed_over))
        if scheduler:
            from vocoder.jobs.cluster import run_on_cluster

            run_on_cluster(scheduler, job, model, work.tasks, report)
        else:
            job.run(model, work.tasks, report)


def _refuse_float_flac(format: str | None, subtype: str) -> None:
    if (format, subtype) == ("flac", "float"):
        raise UsageError("FLAC cannot hold float samples. Use --subtype pcm24, or --format wav.")


def _no_model(path: Path | None = None) -> UsageError:
    """Lists the catalog models that fit the input: a mel's by its recipe if it has one, or by its bands."""
    if path is None:
        return UsageError(f"{_NO_MODEL} `vocoder models` lists the catalog; `starter` needs no download.")
    from vocoder.formats.mel_file import stored_recipe
    from vocoder.formats.tensor_file import could_be_tokens, open_arrays
    from vocoder.inputs.mels import Mels, could_be_mel
    from vocoder.loading.definition import catalog_architectures

    with open_arrays(path, "a mel or tokens") as arrays:
        recipe = stored_recipe(arrays)
        sizes = {size for stored in arrays.values() if could_be_mel(stored) for size in stored.shape[-2:]}
        tokens = not sizes and any(map(could_be_tokens, arrays.values()))
    kinds = {name: architecture.takes for name, architecture in catalog_architectures().items()}
    fitting = [
        name
        for name, kind in kinds.items()
        if (
            (kind.known_recipe == recipe if recipe else kind.bands in sizes)
            if isinstance(kind, Mels)
            else tokens
        )
    ]
    what = "recipe" if recipe else "band count"
    if not fitting:
        return UsageError(f"{_NO_MODEL} No catalog model has the {what} of {path}, so give its checkpoint.")
    heading = (
        f"{path} holds tokens, which do not say whose they are"
        if tokens
        else f"These have the {what} of {path}"
    )
    width = max(map(len, fitting))
    rows = (f"\n  {name:{width}}  {kinds[name].sample_rate} Hz, {kinds[name].describe()}" for name in fitting)
    return UsageError(f"{_NO_MODEL} {heading}:{''.join(rows)}")
