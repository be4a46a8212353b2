"""The options that several commands share. Use them as parameter types: `device: Device = None`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from vocoder.common.cores import MAX_THREADS
from vocoder.errors import UsageError, VocoderError

if TYPE_CHECKING:
    from vocoder.loading.definition import ModelSource

# The library's own lists of choices live beside NumPy imports. A test keeps these equal to them.
PrecisionName = Literal["auto", "fp32", "split", "fp16", "bf16"]
ScaleName = Literal["auto", "ln", "log10", "db", "linear", "as-is"]
LayoutName = Literal["auto", "bands-first", "frames-first", "batch-first", "codebooks-first"]
SubtypeName = Literal["pcm16", "pcm24", "float"]

# readable=False leaves an unreadable file to be reported in its turn, while the rest go on.
Inputs = Annotated[
    list[Path], Argument(metavar="INPUT", readable=False, help="Mel or token files, folders, or - for stdin.")
]
Audio = Annotated[list[Path], Argument(metavar="AUDIO", readable=False, help="Audio files or folders.")]
Model = Annotated[
    list[str] | None,  # a list, so that `model_source` can refuse a second one
    Option("--model", "-m", metavar="MODEL", help="Catalog name, Hugging Face id, folder or checkpoint."),
]
Set = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="A setting that the config omits or gets wrong, such as sample_rate=16000.",
    ),
]
Config = Annotated[
    Path | None,
    Option("--config", metavar="FILE", help="The model's config, if it is not beside the checkpoint."),
]
Device = Annotated[
    str | None,
    Option(
        "--device", metavar="DEVICE", help="auto, cpu, vulkan or vulkan:N. Default: VOCODER_DEVICE or auto."
    ),
]
Precision = Annotated[
    PrecisionName, Option("--precision", help="auto takes the fastest that proves accurate on the device.")
]
Threads = Annotated[
    int | None,
    Option("--threads", metavar="N", min=1, max=MAX_THREADS, help="For the CPU. Default: one for each core."),
]
NoFuse = Annotated[bool, Option("--no-fuse", help="Run the naive graph, one primitive op at a time.")]
MelScale = Annotated[
    ScaleName, Option("--mel-scale", help="The input's scale. as-is skips the plausibility check.")
]
Layout = Annotated[
    LayoutName, Option("--layout", help="The order of the axes of a square mel, or of tokens.")
]
Key = Annotated[str | None, Option("--key", metavar="NAME", help="The input's name among several arrays.")]
LookaheadMs = Annotated[
    float | None, Option(min=0, metavar="MS", help="For stdin: less delay, but no longer exact.")
]
Seed = Annotated[
    int, Option("--seed", metavar="N", min=0, max=(1 << 64) - 1, help="Picks the noise that SNAC adds.")
]
# A string, because Path would drop the slash that marks a new folder.
Output = Annotated[
    str | None,
    Option(
        "--output", "-o", metavar="PATH", help="A file, a folder, or - for stdout. Default: beside the input."
    ),
]
SampleRate = Annotated[
    int | None, Option("--sample-rate", metavar="HZ", min=1000, max=768_000, help="Resample the output.")
]
Subtype = Annotated[SubtypeName, Option("--subtype", help="The type of the output's samples.")]
AudioContainer = Annotated[
    Literal["wav", "flac"] | None, Option("--format", help="For outputs that -o does not name. Default: wav.")
]
MelContainer = Annotated[
    Literal["npz", "npy"] | None,
    Option("--format", help="For outputs that -o does not name. npy needs -o. Default: npz."),
]
Raw = Annotated[bool, Option("--raw", help="On stdout, write bare little-endian samples with no header.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace earlier outputs, and with -o any other file.")
]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
]
Kernels = Annotated[bool, Option("--kernels", help="Run the kernels alone, with no model.")]
Seeded = Annotated[
    bool, Option("--seeded", help="Use made-up weights for a catalog model, with no download.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def model_source(models: list[str], config: Path | None, changes: list[str] | None) -> "ModelSource":
    from vocoder.loading.definition import ModelSource

    if len(models) > 1:
        raise UsageError(
            f"-m is given {len(models)} times, but this command takes one model. Run it once for each."
        )
    settings: dict[str, object] = {}
    for key, equals, text in (change.partition("=") for change in changes or ()):
        if not (key and equals) or key in settings:
            raise UsageError(f"--set {key}: give each setting once, as KEY=VALUE.")
        try:
            settings[key] = json.loads(text)
        except ValueError:
            settings[key] = text
    return ModelSource(models[0], config, settings)


def refuse_stdin(inputs: list[Path]) -> None:
    if Path("-") in inputs:
        raise UsageError("Only `decode` reads stdin. Give the audio as a file.")


def check_device(device: str | None, precision: PrecisionName = "auto") -> None:
    """Refuses a misspelt device, or a precision that it cannot have, as wrong usage."""
    from vocoder.runtime.devices import device_request
    from vocoder.runtime.engine import check_precision

    try:
        check_precision(precision, device_request(device))
    except VocoderError as error:
        raise UsageError(error.with_flags) from None
