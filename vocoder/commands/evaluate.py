"""`evaluate`: which model resynthesises these recordings best?"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from vocoder.commands import options
from vocoder.commands.console import print_json, print_table, print_text, say
from vocoder.commands.progress import progress_bar
from vocoder.commands.tally import Tally
from vocoder.common.cores import usable_cores
from vocoder.errors import UsageError, VocoderError
from vocoder.jobs.report import PassedOver, Report

if TYPE_CHECKING:
    from vocoder.evaluation.results import Results
    from vocoder.evaluation.run import Evaluation

Models = Annotated[
    list[str] | None,
    Option(
        "--model",
        "-m",
        metavar="MODEL",
        help="Repeatable. A model, or a training folder for all its checkpoints.",
    ),
]


def evaluate(
    inputs: options.Audio,
    model: Models = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write a page to listen on, and a CSV of every figure.")
    ] = None,
    config: options.Config = None,
    changes: options.Set = None,
    device: options.Device = None,
    precision: options.Precision = "auto",
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Rank models by how well they resynthesise recordings.

    Gives log-mel and STFT distances, and with the `scores` extra STOI and PESQ, beside speed and size.
    """
    options.refuse_stdin(inputs)
    if not model:
        raise UsageError("Name each model with -m. `vocoder models` lists the catalog.")
    options.check_device(device, precision)

    from vocoder.evaluation.candidates import Candidate, find_candidates
    from vocoder.evaluation.recordings import find_recordings
    from vocoder.evaluation.results import CSV, Results
    from vocoder.evaluation.run import Evaluation
    from vocoder.formats.atomic import atomic_output
    from vocoder.listening.folder import check_folder, drafting
    from vocoder.model import Vocoder

    def start(candidate: Candidate) -> Vocoder:
        return Vocoder.start(candidate.source.define, device, precision, threads=threads)

    sources, others = find_recordings(inputs)
    candidates = find_candidates([options.model_source([name], config, changes) for name in model])
    if out:
        check_folder(out, overwrite, [CSV])
    with drafting(out, overwrite) if out else nullcontext() as draft:
        evaluation = Evaluation(draft, threads or usable_cores())
        with _reporting(evaluation, sources, "Reading") as report:
            report(PassedOver(others))
            candidates = evaluation.admit(candidates, report)
            evaluation.survey(sources, report)
        for number, candidate in enumerate(candidates if evaluation.clips else [], 1):
            with _reporting(evaluation, evaluation.sources, f"Model {number}/{len(candidates)}:") as report:
                evaluation.run(candidate, start, report)

        results = Results(evaluation)
        try:
            if not results.standings:
                raise VocoderError("Nothing could be scored.")
            if draft:
                page = draft.publish(results.page())
                with atomic_output(page.with_name(CSV), overwrite) as file:
                    file.write(results.csv())
                say(f"Wrote {page} and {page.with_name(CSV)}")
            elif any(candidate.step is not None for candidate in candidates):
                say("note: --out also plots each score against the training step.")
        finally:  # a closed pipe must not cost the page, nor a full disk the table
            _print(results, json)
    raise Exit(1 if evaluation.failures else 0)


def _print(results: "Results", json: bool) -> None:
    if json:
        print_json(results.json())
    elif results.standings:
        print_text(f"{results.title()}\n")
        print_table(results.table())
        print_text("\n".join(["", *results.notes()]))


@contextmanager
def _reporting(evaluation: "Evaluation", sources: Sequence[Path], title: str) -> Iterator[Report]:
    """Each pass over the recordings has a bar of its own, since each model has its own pace."""
    with progress_bar(sources, title) as bar:
        tally = Tally(bar, evaluation.note)
        yield tally.add
    tally.say_passed_over()
