"""The `vocoder` command."""

from collections.abc import Sequence
from typing import Annotated

import typer

from vocoder import __version__
from vocoder.commands.bench import bench
from vocoder.commands.compare import compare
from vocoder.commands.console import clean_stops, plain_messages, prepare_stdout
from vocoder.commands.convert import decode, demo, mel, resynth
from vocoder.commands.evaluate import evaluate
from vocoder.commands.help import PlainCommand
from vocoder.commands.listings import devices, models

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # quicker to start, and brackets in a path stay as they are
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (demo, decode, mel, resynth, evaluate, compare, bench, devices, models):
    app.command(cls=PlainCommand)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"vocoder {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Mel spectrograms and codec tokens to audio, on any GPU or the CPU.

    Runs BigVGAN, Vocos, HiFi-GAN, Kokoro, Mimi, DAC and their relatives. Start with `vocoder demo`.
    """


def run(arguments: Sequence[str] | None = None) -> None:
    """Always ends in SystemExit."""
    with plain_messages():
        app(arguments, prog_name="vocoder")


def main() -> None:
    prepare_stdout()
    with clean_stops():
        run()
