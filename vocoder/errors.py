"""The exceptions that reach users."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

_SETTINGS = re.compile(r"--set [\w.]+=[\w.]*\w(?: --set [\w.]+=[\w.]*\w)*")
_FLAG = re.compile(
    r"(?<![^ (])--(config|device|layout|lookahead-ms|mel-scale|precision|set|threads)\b"
    r"(?: (\w+-first|as-is|ln|log10|db|linear|auto|cpu)\b)?"
)


class _Message(Exception):
    """Messages are written with the command line's flags, and reach Python with arguments in their place."""

    @property
    def with_flags(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        return _FLAG.sub(_as_argument, _SETTINGS.sub(_as_settings, self.with_flags))


class VocoderError(_Message):
    """A failure that the user can act on. The message names the file, the cause and the fix."""


class VocoderWarning(_Message, UserWarning):
    """Something doubtful that did not stop the run, such as a fallback or an unusual mel."""


class UsageError(VocoderError):
    """Arguments that cannot work, whatever the files hold."""


class JobError(VocoderError):
    """A failure that would repeat for every input, and so ends a job."""


class DeviceError(JobError):
    """The GPU or its driver failed. The CPU, or another device, may still do the job."""


class OutOfDeviceMemory(DeviceError):
    pass


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Names the input in the model's errors, which do not know the file that it came from."""
    try:
        yield
    except VocoderError as error:
        raise type(error)(f"{name}: {error.with_flags}") from None


def _as_argument(flag: re.Match[str]) -> str:
    name = "settings" if flag[1] == "set" else flag[1].replace("-", "_")
    return f"{name}={json.dumps(flag[2]) if flag[2] else ''}"


def _as_settings(flags: re.Match[str]) -> str:
    pairs = (flag.split("=") for flag in flags[0].split()[1::2])
    bare = {"null": "None", "HZ": "HZ", "VALUE": "VALUE"}
    return "settings={" + ", ".join(f'"{key}": {bare.get(x, json.dumps(x))}' for key, x in pairs) + "}"
