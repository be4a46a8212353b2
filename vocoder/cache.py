"""Results worth keeping between runs. A missing, damaged or unwritable entry only costs time."""

import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs
import xxhash

_CHECKSUM_BYTES = 16


def read(key: str) -> bytes | None:
    """`key` must name everything that the entry depends on."""
    with suppress(OSError):
        stored = _path(key).read_bytes()
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum == xxhash.xxh3_128_digest(content):
            return content
    return None


def write(key: str, content: bytes) -> None:
    path = _path(key)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, so that a reader or a second writer never meets half an entry.
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder) / path.name
            draft.write_bytes(xxhash.xxh3_128_digest(content) + content)
            draft.replace(path)


def _path(key: str) -> Path:
    return platformdirs.user_cache_path("vocoder") / xxhash.xxh3_128_hexdigest(key.encode())
