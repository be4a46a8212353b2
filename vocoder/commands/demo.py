"""`demo`: the bundled mel through the bundled model."""

import time
from contextlib import closing
from typing import Annotated

from typer import Option

from vocoder.commands import options
from vocoder.commands.console import say, say_device
from vocoder.commands.planning import AUDIO_OUTPUTS, plan
from vocoder.commands.tally import target_name
from vocoder.common.folders import MODELS
from vocoder.jobs.naming import ARRAY_SUFFIXES, Naming

_STARTER = MODELS / "starter"


def demo(
    output: Annotated[
        str, Option("--output", "-o", metavar="PATH", help="A file, a folder, or - for stdout.")
    ] = "demo.wav",
    device: options.Device = None,
    precision: options.Precision = "auto",
    no_fuse: options.NoFuse = False,
    sample_rate: options.SampleRate = None,
    subtype: options.Subtype = "pcm16",
    overwrite: options.Overwrite = False,
) -> None:
    """Decode a bundled mel with the bundled model, offline."""
    from vocoder.jobs.decode import DecodeJob
    from vocoder.jobs.lazy_model import LazyModel, ModelChoice
    from vocoder.jobs.recording import AudioOptions, open_sink

    options.check_device(device, precision)
    [task] = plan([_STARTER / "demo.npy"], output, Naming(ARRAY_SUFFIXES, ".wav"), AUDIO_OUTPUTS)
    job = DecodeJob(AudioOptions(sample_rate, subtype, overwrite=overwrite))
    with closing(LazyModel(ModelChoice(str(_STARTER), None, device, precision, not no_fuse))) as lazy:
        [recording] = job.recordings(task, lazy)
        done = job.is_done(recording)
        [[mel]] = recording.blocks
        model = lazy.get()
        # Decoded even if the file is there, since a second run is often to try another device.
        began = time.perf_counter()
        samples = model.decode(mel)
        elapsed, seconds = time.perf_counter() - began, len(samples) / model.sample_rate
        say_device(model.name, model.device, model.precision, model.notes)
        say(f"Decoded {seconds:.1f} s of speech in {elapsed:.3f} s, {seconds / elapsed:,.1f}x real time")
        if not done:
            with open_sink(recording, model, job.options) as sink:
                sink.write([samples])
                sink.finish()
    say(f"{task.target} is already there" if done else f"Wrote {target_name(task.target)}")
