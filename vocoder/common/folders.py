"""The shipped data folders, and the user's cache. A missing or damaged cache entry only costs time."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs
import xxhash

_PACKAGE = Path(__file__).parents[1]
# A wheel holds both folders inside the package; a checkout has them beside it.
_DATA = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent

SHADERS = _DATA / "shaders"
MODELS = _DATA / "models"


_CHECKSUM_BYTES = 16


def read_cache(key: str) -> bytes | None:
    """`key` must name everything that the entry depends on."""
    with suppress(OSError):
        stored = _cache_path(key).read_bytes()
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum == xxhash.xxh3_128_digest(content):
            return content
    return None


def write_cache(key: str, content: bytes) -> None:
    path = _cache_path(key)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, so that a reader or a second writer never meets half an entry.
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder) / path.name
            draft.write_bytes(xxhash.xxh3_128_digest(content) + content)
            draft.replace(path)


def cached_number(key: str, measure: Callable[[], float]) -> float:
    if (known := read_cache(key)) is None:
        write_cache(key, known := str(measure()).encode())
    return float(known)


def _cache_path(key: str) -> Path:
    return platformdirs.user_cache_path("vocoder") / xxhash.xxh3_128_hexdigest(key.encode())
