"""Output files that appear complete or not at all."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vocoder.errors import VocoderError


@contextmanager
def atomic_output(path: Path, overwrite: bool) -> Iterator[io.BufferedRandom]:
    """A hidden file beside `path` that takes its name when the block ends well, and is removed otherwise."""
    partial = path.parent / f".vocoder-{os.urandom(8).hex()}.part"
    try:
        check_free(path, overwrite)
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb+") as file:
                yield file
            if overwrite:
                partial.replace(path)
            else:
                _publish_if_free(partial, path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(path, error.strerror or str(error)) from error


def check_free(path: Path, overwrite: bool) -> None:
    if path.exists() and not path.is_file():
        raise VocoderError(f"{path}: this is a folder or device, not a file. Choose another output.")
    if not overwrite and os.path.lexists(path):
        raise _exists(path)


def cannot_write(path: Path, cause: str) -> VocoderError:
    return VocoderError(
        f"{path}: it cannot be written ({cause}). Check the folder, its permissions and free space."
    )


def _publish_if_free(partial: Path, path: Path) -> None:
    try:
        path.hardlink_to(partial)  # unlike a rename, this fails if another process took the name meanwhile
    except OSError:
        if os.path.lexists(path):
            raise _exists(path) from None
        partial.rename(path)  # FAT and many network drives have no hard links


def _exists(path: Path) -> VocoderError:
    return VocoderError(
        f"{path}: this file exists. Pass --overwrite to replace it, or choose another output."
    )
