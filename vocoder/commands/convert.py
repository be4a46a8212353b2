"""`decode`, `mel`, `resynth` and `demo`: the commands that turn files into files."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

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
# readable=False leaves an unreadable file to be reported in its turn, while the rest go on.
Inputs = Annotated[
    list[Path], Argument(metavar="INPUT", readable=False, help="Mel or token files, folders, or - for stdin.")
]
Audio = Annotated[list[Path], Argument(metavar="AUDIO", readable=False, help="Audio files or folders.")]


def decode(
    inputs: Inputs,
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
    sample_rate: options.SampleRate = None,
    subtype: options.Subtype = "pcm16",
    raw: options.Raw = False,
    overwrite: options.Overwrite = False,
    scheduler: options.Scheduler = None,
) -> None:
    """Turn mels, or a codec's tokens, into audio.

    Reads NumPy, safetensors and PyTorch files. `-` reads a mel from stdin, as little-endian float32
    [frames, bands], and writes audio to stdout as the frames arrive.
    """
    from vocoder.inputs.kind import InputOptions
    from vocoder.jobs.convert import DecodeJob, LazyModel
    from vocoder.jobs.plan import DECODE, PIPE, plan

    work = plan(inputs, output, DECODE, overwrite=overwrite, raw=raw, scheduler=scheduler)
    if PIPE in inputs and layout == "bands-first":
        raise UsageError("stdin is always [frames, bands]. Transpose the mel, and drop --layout.")
    if not model:
        raise _no_model(None if PIPE in inputs else work.tasks[0].source)
    source = options.model_source(model, config, changes)
    options.check_device(device or ("auto" if scheduler else None), precision)
    neighbours = tuple(task.source.absolute() for task in work.tasks[:: len(work.tasks) // _NEIGHBOURS + 1])
    job = DecodeJob(sample_rate, subtype, raw, InputOptions(layout, mel_scale, seed, key, neighbours))
    with closing(LazyModel(source, device, precision, not no_fuse, threads)) as lazy:
        _run(job, lazy, work, scheduler)


def mel(
    inputs: Audio,
    model: options.Model = None,
    output: options.Output = None,
    config: options.Config = None,
    changes: options.Set = None,
    overwrite: options.Overwrite = False,
    scheduler: options.Scheduler = None,
) -> None:
    """Turn audio into the model's own kind of mel.

    Writes <stem>.mel.npz, which also holds the recipe, or a plain array if -o ends in .npy.
    """
    from vocoder.jobs.convert import MelJob
    from vocoder.jobs.plan import MEL, plan

    _refuse_stdin(inputs)
    work = plan(inputs, output, MEL, overwrite=overwrite, scheduler=scheduler)
    if not model:
        raise _no_model()
    _run(MelJob(options.model_source(model, config, changes).describe().recipe), None, work, scheduler)


def resynth(
    inputs: Audio,
    model: options.Model = None,
    output: options.Output = None,
    config: options.Config = None,
    changes: options.Set = None,
    device: options.Device = None,
    precision: options.Precision = "auto",
    threads: options.Threads = None,
    no_fuse: options.NoFuse = False,
    sample_rate: options.SampleRate = None,
    subtype: options.Subtype = "pcm16",
    raw: options.Raw = False,
    overwrite: options.Overwrite = False,
    scheduler: options.Scheduler = None,
) -> None:
    """Turn audio into a mel and back, to hear what a model does.

    Writes <stem>.resynth.wav, with the input's length, sample rate and channels.
    """
    from vocoder.jobs.convert import LazyModel, ResynthJob
    from vocoder.jobs.plan import RESYNTH, plan

    _refuse_stdin(inputs)
    work = plan(inputs, output, RESYNTH, overwrite=overwrite, raw=raw, scheduler=scheduler)
    if not model:
        raise _no_model()
    source = options.model_source(model, config, changes)
    _ = source.describe().recipe  # refuses a codec or an unknown recipe, once and before any download
    options.check_device(device or ("auto" if scheduler else None), precision)
    with closing(LazyModel(source, device, precision, not no_fuse, threads)) as lazy:
        _run(ResynthJob(sample_rate, subtype, raw), lazy, work, scheduler)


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


def _run(job: "Job", model: "LazyModel | None", work: "Plan", scheduler: str | None) -> None:
    from vocoder.jobs.plan import PIPE, refuse_collisions

    refuse_collisions(work.tasks, partial(job.count_outputs, model))
    with tallying(sum(task.source != PIPE for task in work.tasks)) as report:
        report(PassedOver(work.passed_over))
        if scheduler:
            from vocoder.jobs.cluster import run_on_cluster

            run_on_cluster(scheduler, job, model, work.tasks, report)
        else:
            job.run(model, work.tasks, report)


def _refuse_stdin(inputs: Sequence[Path]) -> None:
    if Path("-") in inputs:
        raise UsageError("Only `decode` reads stdin. Give the audio as a file.")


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
        if ((kind.recipe == recipe if recipe else kind.bands in sizes) if isinstance(kind, Mels) else tokens)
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
