"""The exceptions that reach users."""

from collections.abc import Iterator
from contextlib import contextmanager


class VocoderError(Exception):
    """A failure that the user can act on. The message names the file, the cause and the fix."""


class VocoderWarning(UserWarning):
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
        raise type(error)(f"{name}: {error}") from None
