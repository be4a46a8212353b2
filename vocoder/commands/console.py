"""Messages, results and exit statuses. All text is printed as it is, never as markup."""

import json
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import FrameType

from vocoder.errors import UsageError, VocoderError, VocoderWarning


class _Stopped(BaseException):
    pass


def say(message: str) -> None:
    """One line on stderr, in one write so that threads cannot mix theirs."""
    sys.stderr.write(message + "\n")


def print_json(result: object) -> None:
    # JSON has no NaN or infinity.
    finite = json.loads(json.dumps(result, default=str), parse_constant=lambda _: None)
    print(json.dumps(finite, indent=2), flush=True)


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """Aligned columns on stdout. Nothing is wrapped or cut, so that names can be copied."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip(), flush=True)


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
