"""Tells the files that vocoder wrote from all others, and a whole one from a damaged one."""

import re
import zipfile
from pathlib import Path

from vocoder.formats import wav

_HEAD_BYTES = 4096
_FLAC = re.compile(rb"fLaC.*?comment=vocoder:(\w+)", re.DOTALL | re.IGNORECASE)
_NPZ = re.compile(rb"PK\x03\x04.{26}vocoder\.npy", re.DOTALL)


def stored_fingerprint(path: Path) -> str | None:
    """None for anyone else's file.

    It needs only the first bytes, which a file that is cut short still has.
    """
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return None
    if _NPZ.match(head):  # NumPy stores text as UTF-32
        found = re.search(rb'"fingerprint": "(\w+)"', head.replace(b"\0", b""))
    else:
        found = wav.OWN_HEADER.match(head) or _FLAC.match(head)
    return found[1].decode() if found else None


def is_whole(path: Path) -> bool:
    """For a file with a fingerprint. It reads all of it."""
    try:
        with path.open("rb") as file:
            signature = file.read(4)
            file.seek(0)
            if signature == b"fLaC":
                return _is_whole_flac(path)
            if not signature.startswith(b"PK"):
                return wav.is_whole(file)
            with zipfile.ZipFile(file) as archive:
                return "mel.npy" in archive.namelist() and archive.testzip() is None
    except Exception:  # zipfile and libsndfile have no common error for bad bytes
        return False


def _is_whole_flac(path: Path) -> bool:
    """Each FLAC frame has a checksum, which the decoder tests."""
    import soundfile

    with path.open("rb") as file, soundfile.SoundFile(file) as sound:
        samples = 0
        while len(block := sound.read(1 << 16, "int32")):
            samples += len(block)
        return bool(samples == sound.frames)
