"""`decode`, `mel` and `resynth`: the commands that turn files into files."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from vocoder.commands import options
from vocoder.commands.console import UsageError
from vocoder.commands.planning import AUDIO_OUTPUTS, plan
from vocoder.commands.tally import tallying
from vocoder.jobs.naming import ARRAY_SUFFIXES, AUDIO_SUFFIXES, PIPE, Naming, Task, refuse_collisions

if TYPE_CHECKING:
    from vocoder.jobs.audio_job import AudioJob
    from vocoder.jobs.lazy_model import ModelChoice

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
    device: options.Device = None,
    precision: options.Precision = "auto",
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
    from vocoder.jobs.decode import DecodeJob
    from vocoder.jobs.lazy_model import ModelChoice
    from vocoder.jobs.recording import AudioOptions

    tasks = plan(inputs, output, Naming(ARRAY_SUFFIXES, ".wav"), AUDIO_OUTPUTS, raw=raw, scheduler=scheduler)
    first = None if PIPE in inputs else tasks[0].source
    if not first and layout == "bands-first":
        raise UsageError("stdin is always [frames, bands]. Transpose the mel, and drop --layout.")
    choice = ModelChoice(_required(model, first), config, device, precision, not no_fuse)
    job = DecodeJob(
        AudioOptions(sample_rate, subtype, raw, overwrite), InputOptions(layout, mel_scale, seed, key)
    )
    _make_audio(job, choice, tasks, scheduler)


def mel(
    inputs: Audio,
    model: options.Model = None,
    output: options.Output = None,
    config: options.Config = None,
    overwrite: options.Overwrite = False,
    scheduler: options.Scheduler = None,
) -> None:
    """Turn audio into the model's own kind of mel.

    Writes <stem>.mel.npz, which also holds the recipe, or a plain array if -o ends in .npy.
    """
    from vocoder.jobs.extract import MelJob
    from vocoder.loading.definition import find_architecture

    _refuse_stdin(inputs)
    tasks = plan(inputs, output, Naming(AUDIO_SUFFIXES, ".mel.npz"), (".npz", ".npy"), scheduler=scheduler)
    refuse_collisions(tasks, lambda source: 1)
    job = MelJob(find_architecture(_required(model), config).recipe, overwrite)
    with tallying(len(tasks)) as report:
        if scheduler:
            from vocoder.jobs.cluster import run_on_cluster

            run_on_cluster(scheduler, job, None, tasks, report)
        else:
            job.run(tasks, report)


def resynth(
    inputs: Audio,
    model: options.Model = None,
    output: options.Output = None,
    config: options.Config = None,
    device: options.Device = None,
    precision: options.Precision = "auto",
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
    from vocoder.jobs.lazy_model import ModelChoice
    from vocoder.jobs.recording import AudioOptions
    from vocoder.jobs.resynth import ResynthJob
    from vocoder.loading.definition import find_architecture

    _refuse_stdin(inputs)
    naming = Naming(AUDIO_SUFFIXES, ".resynth.wav")
    tasks = plan(inputs, output, naming, AUDIO_OUTPUTS, raw=raw, scheduler=scheduler)
    choice = ModelChoice(_required(model), config, device, precision, not no_fuse)
    _ = find_architecture(choice.model, config).recipe  # refuses a codec, once and before its download
    _make_audio(ResynthJob(AudioOptions(sample_rate, subtype, raw, overwrite)), choice, tasks, scheduler)


def _make_audio(job: "AudioJob", choice: "ModelChoice", tasks: Sequence[Task], scheduler: str | None) -> None:
    from vocoder.jobs.lazy_model import LazyModel

    options.check_device(choice.device or ("auto" if scheduler else None), choice.precision)
    with closing(LazyModel(choice)) as model:
        refuse_collisions(tasks, partial(job.count_outputs, model))
        with tallying(sum(task.source != PIPE for task in tasks)) as report:
            if scheduler:
                from vocoder.jobs.cluster import run_on_cluster

                run_on_cluster(scheduler, job, model, tasks, report)
            else:
                job.run(model, tasks, report)


def _required(model: str | None, first: Path | None = None) -> str:
    if not model:
        from vocoder.commands.no_model import no_model

        raise no_model(first)
    return model


def _refuse_stdin(inputs: Sequence[Path]) -> None:
    if PIPE in inputs:
        raise UsageError("Only `decode` reads stdin. Give the audio as a file.")
