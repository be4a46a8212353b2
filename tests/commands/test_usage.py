import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

from vocoder import __version__
from vocoder.commands import options
from vocoder.commands.app import app
from vocoder.commands.console import print_table
from vocoder.executors.executor import PrecisionRequest
from vocoder.formats.wav import Subtype
from vocoder.inputs.kind import LAYOUTS, MEL_SCALES


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("decode", "Missing argument"),
        ("decode mistyped -m starter -o audio", "mistyped: there is no such file or folder"),
        ("decode a.npy -m starter --device gpu", "'gpu' is not a device"),
        ("decode a.npy -m starter --precision fp16", "fp16 needs a GPU"),
        ("decode a.npy -m starter --precision fp8", "--precision"),
        ("decode a.npy -m starter --sample-rate 5", "--sample-rate"),
        ("decode a.npy -m starter -o a.mp3", "End the name with .wav or .flac"),
        ("decode a.npy b.npy -m starter -o a.wav", "several inputs need a folder"),
        ("decode a.npy -m starter --raw", "--raw applies to stdout"),
        ("decode a.npy - -m starter", "give one input"),
        ("decode . -m starter -o -", "give one input"),
        ("decode - -m starter -o out/", "stdin has no name"),
        ("decode - -m starter --layout bands-first", "always [frames, bands]"),
        ("decode - -m starter --scheduler tcp://127.0.0.1:1", "cannot reach stdin"),
        ("decode -", "Name the model with -m"),
        ("mel a.wav", "Name the model with -m"),
        ("mel a.wav -m starter -o a.pt", "End the name with .npz or .npy"),
        ("resynth - -m starter", "Only `decode` reads stdin"),
        *(
            (f"{line} -m starter -m other", "-m is given 2 times")
            for line in ("decode a.npy", "mel a.wav", "resynth a.wav", "compare", "bench")
        ),
        ("mel a.wav -m starter --format npy", "--format npy needs a folder"),
        ("decode a.npy -m starter --format flac -o a.wav", "contradicts --format flac"),
        ("decode a.npy -m starter --format flac -o -", "stdout cannot carry --format flac"),
        ("resynth a.wav -m starter --format flac --subtype float", "FLAC cannot hold float"),
        ("decode a.npy -m starter --json -o -", "cannot share stdout"),
        ("decode a.npy -m starter --seed 18446744073709551616", "--seed"),
        ("evaluate a.wav --out o", "Name each model with -m"),
        ("evaluate - -m starter", "Only `decode` reads stdin"),
        ("decode a.npy -m starter --set sample_rate", "as KEY=VALUE"),
        ("models --config a.json", "--config describes one model"),
    ],
)
def test_wrong_usage_exits_with_2(cli, never_loads, files, line, message):
    assert message in cli(line, status=2).err
    assert files() == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("decode b.npy -m starter", "b.npy: No such file"),
        ("decode a.npy -m startr", "Did you mean starter?"),
        ("decode a.npy -m starter -o a.flac --subtype float", "FLAC cannot hold float"),
        ("resynth a.npy -m starter", "a.npy: it cannot be read as audio"),
        ("mel . -m starter", "this folder holds no .wav"),
    ],
)
def test_a_failure_is_one_line_and_exits_with_1(cli, save, never_loads, line, message):
    save("a.npy")
    [shown] = cli(line, status=1).err.splitlines()
    assert shown.startswith("error: ")
    assert message in shown


def test_audio_is_not_written_to_a_terminal(cli, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "stdout is a terminal" in cli("decode - -m starter", status=2).err


def test_the_device_option_wins_over_the_environment(cli, tiny, save, monkeypatch):
    save("a.npy")
    monkeypatch.setenv("VOCODER_DEVICE", "tpu")
    assert "'tpu' (from VOCODER_DEVICE) is not a device" in cli("decode a.npy -m", tiny, status=2).err
    cli("decode a.npy --device cpu -m", tiny)


def test_version(cli):
    assert cli("--version").out.decode().split() == ["vocoder", __version__]


def test_help_imports_nothing_slow():
    line = [sys.executable, "-X", "importtime", Path(__file__).parents[2] / "cli.py", "--help"]
    result = subprocess.run(line, capture_output=True, text=True, check=True)
    imported = {row.split()[-1] for row in result.stderr.splitlines()}
    assert "resynth" in result.stdout
    assert imported & {"typer", "numpy", "rich", "vulkan", "huggingface_hub"} == {"typer"}


@pytest.mark.parametrize("command", [each.callback.__name__ for each in app.registered_commands])
def test_help_shows_no_types_or_ranges(cli, command):
    text = cli(command, "--help").out.decode()
    assert "--help" in text and max(map(len, text.splitlines())) <= 80
    assert not re.search(r"Path|list\[|<(str|int)|None|[{}]|\[\[|[<>]=|\d{7}", text)


@pytest.mark.parametrize(
    "line",
    [
        "models",
        "models wavtokenizer-large-speech-75token",
        "devices",
        "compare -m hifigan_v3 --seeded",
        "bench -m hifigan_v3 --seeded --frames 3 --push 1 --seconds 0",
    ],
)
def test_tables_fit_80_columns(cli, line):
    assert 20 < max(map(len, cli(line).out.decode().splitlines())) <= 80


def test_a_table_wraps_headings_first_and_never_a_word(capsys):
    name = "a-name-" * 9
    print_table([("Name", "A long heading above", "Notes"), (name, 1, "x y z")])
    heading, *_, row = capsys.readouterr().out.splitlines()
    assert (heading.split(), row.split()) == (["Name", "A", "long", "Notes"], [name, *"1xyz"])


def test_choices_are_the_librarys():
    assert get_args(options.PrecisionName) == get_args(PrecisionRequest)
    assert get_args(options.ScaleName) == MEL_SCALES
    assert get_args(options.LayoutName) == LAYOUTS
    assert get_args(options.SubtypeName) == get_args(Subtype)
