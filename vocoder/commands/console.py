"""Messages, results and exit statuses. All text is printed as it is, never as markup."""

import errno
import io
import json
import os
import shutil
import signal
import sys
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from types import FrameType
from typing import TextIO

from vocoder.errors import UsageError, VocoderError, VocoderWarning

_GAP = "  "


class _Stopped(BaseException):
    pass


class _NotATerminal(io.TextIOWrapper):
    def isatty(self) -> bool:
        return False


def prepare_stdout() -> None:
    """On Windows a redirected stdout has a code page that lacks most letters, and NUL poses as a terminal."""
    if not isinstance(sys.stdout, io.TextIOWrapper):
        return
    sys.stdout.reconfigure(errors="backslashreplace")
    if sys.platform == "win32" and sys.stdout.isatty():
        try:
            os.get_terminal_size(sys.stdout.fileno())  # only a console has one
        except OSError:
            sys.stdout = _NotATerminal(sys.stdout.detach(), "utf-8", "backslashreplace")


def say(message: str) -> None:
    """One line on stderr, in one write so that threads cannot mix theirs."""
    sys.stderr.write(message + "\n")


def print_json(result: object) -> None:
    # JSON has no NaN or infinity.
    finite = json.loads(json.dumps(result, default=str), parse_constant=lambda _: None)
    print(json.dumps(finite, indent=2), flush=True)


def print_text(text: str) -> None:
    """Wraps each line to the terminal's width."""
    for line in text.split("\n"):
        print("\n".join(_wrapped(line, _columns())))


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """Aligned columns on stdout, under a row of headings."""
    widths = fitting_widths(rows)
    for row in rows:
        print_row(row, widths)


def fitting_widths(rows: Sequence[Sequence[object]]) -> list[int]:
    """Fits the terminal by wrapping the headings, and then the widest cells, but never within a word."""
    columns = [list(map(str, column)) for column in zip(*rows, strict=True)]
    widths = [max(map(len, column)) for column in columns]
    words = [max(map(len, " ".join(column).split()), default=0) for column in columns]
    bodies = [max([word, *map(len, column[1:])]) for word, column in zip(words, columns, strict=True)]
    room = _columns() - len(_GAP) * (len(widths) - 1)
    for least in (bodies, words):
        while sum(widths) > room and widths != least:
            widths[max(range(len(widths)), key=lambda i: (widths[i] > least[i], widths[i]))] -= 1
    return widths


def print_row(row: Sequence[object], widths: Sequence[int], file: TextIO | None = None) -> None:
    for line in zip_longest(*map(_wrapped, map(str, row), widths), fillvalue=""):
        print(_GAP.join(map(str.ljust, line, widths)).rstrip(), file=file, flush=True)


def _wrapped(text: str, width: int) -> list[str]:
    """Words stay whole, so that names can be copied."""
    if len(text) <= width:
        return [text]
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)


def _columns() -> int:
    return max(shutil.get_terminal_size().columns, 80)


@contextmanager
def plain_messages() -> Iterator[None]:
    """Shows each warning as a line, and ends on an error with its message and exit status."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", VocoderWarning)
        warnings.showwarning = lambda message, *_, **__: say(
            f"warning: {getattr(message, 'with_flags', message)}"
        )
        try:
            yield
        except VocoderError as error:
            say(f"error: {error.with_flags}")
            sys.exit(2 if isinstance(error, UsageError) else 1)
        except MemoryError:
            say("error: this machine ran out of memory. Close other programs, or use a smaller model.")
            sys.exit(1)
        except OSError as error:
            # Windows reports a closed pipe like this. On other systems Typer ends as quietly.
            if not (sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename):
                say(f"error: {error.filename or 'stdin or stdout'}: {error.strerror or error}.")
            sys.stdout = None  # or Python would try its buffer again at exit, and complain
            sys.exit(1)


@contextmanager
def clean_stops() -> Iterator[None]:
    """Makes Ctrl-C and SIGTERM unwind, which removes unfinished files, and exit as a shell expects."""

    def stop(number: int, frame: FrameType | None) -> None:
        raise _Stopped(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    try:
        yield
    except _Stopped as stopped:
        os._exit(128 + stopped.args[0])  # a normal exit would wait for a writer on a stalled pipe
