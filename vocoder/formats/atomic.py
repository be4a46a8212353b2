"""Output files that appear complete or not at all."""

import errno
import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vocoder.errors import JobError, VocoderError

# These would fail every other output too.
_FULL_OR_READ_ONLY = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


class OutputExists(VocoderError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path}: this file exists. Pass --overwrite to replace it, or choose another output."
        )


@contextmanager
def atomic_output(path: Path, overwrite: bool) -> Iterator[io.BufferedRandom]:
    """A hidden file beside `path` that takes its name when the block ends well, and is removed otherwise."""
    partial = path.parent / f".vocoder-{os.urandom(8).hex()}.part"
    try:
        check_free(path, overwrite=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb+") as file:
                yield file
                if overwrite:  # or a power cut could keep the new name and lose both contents
                    file.flush()
                    os.fsync(file.fileno())
            if overwrite:
                partial.replace(path)
            else:
                _publish_if_free(partial, path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        kind = JobError if error.errno in _FULL_OR_READ_ONLY else VocoderError
        raise cannot_write(path, error.strerror or str(error), kind) from error


def check_free(path: Path, overwrite: bool) -> None:
    if path.exists() and not path.is_file():
        raise VocoderError(f"{path}: this is a folder or device, not a file. Choose another output.")
    if not overwrite and os.path.lexists(path):
        raise OutputExists(path)


def check_writable(path: Path) -> None:
    """Ends a job before any work is spent on a folder that takes no files. It leaves nothing behind."""
    folder = next(folder for folder in path.absolute().parents if os.path.lexists(folder))
    try:
        tempfile.TemporaryFile(dir=folder, prefix=".vocoder-").close()
    except OSError as error:
        raise cannot_write(path, f"{folder}: {error.strerror}", JobError) from None


def cannot_write(path: Path, cause: str, kind: type[VocoderError] = VocoderError) -> VocoderError:
    return kind(f"{path}: it cannot be written ({cause}). Check the folder, its permissions and free space.")


def _publish_if_free(partial: Path, path: Path) -> None:
    try:
        path.hardlink_to(partial)  # unlike a rename, this fails if another process took the name meanwhile
    except OSError:
        if os.path.lexists(path):
            raise OutputExists(path) from None
        partial.rename(path)  # FAT and many network drives have no hard links
