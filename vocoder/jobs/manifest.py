"""The fingerprints of plain .npy outputs, which cannot hold their own, in a file in the output folder.

Each line is a JSON record. Lines are only appended, so several processes can share the folder.
"""

import json
import os
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from vocoder.errors import JobError, VocoderError
from vocoder.formats.atomic import cannot_write
from vocoder.formats.checkpoint import file_digest
from vocoder.formats.numpy_file import list_arrays
from vocoder.formats.reading import CutOff, read_signature, reading

NAME = ".vocoder-manifest.jsonl"
_HEADER_BYTES = 128  # of a .npy that holds a mel


class Record(NamedTuple):
    file: str  # relative to the folder
    digest: str  # of its content
    fingerprint: str


@dataclass(frozen=True)
class Manifest:
    folder: Path  # absolute, since a worker has another working folder
    # Lets a worker read the file once for a whole job, and not again for each bundle.
    job: bytes = field(default_factory=lambda: os.urandom(8))

    def record(self, output: Path, fingerprint: str, content: Path) -> None:
        """Call it before `content` takes the name `output`, so that a crash leaves no output unrecorded."""
        record = Record(self._name(output), file_digest(content), fingerprint)
        if _reader(self).records(record.file)[-1:] == [record]:
            return
        try:
            with (self.folder / NAME).open("a+b", buffering=0) as file:
                file.seek(max(file.tell() - 1, 0))
                opening = "" if file.read(1) in (b"", b"\n") else "\n"  # after a line that a crash cut short
                file.write(f"{opening}{json.dumps(record._asdict())}\n".encode())
        except OSError as error:
            raise cannot_write(self.folder / NAME, error.strerror or str(error), JobError) from None

    def stored_fingerprint(self, output: Path) -> str | None:
        """None for a file that is not listed, or that was changed in any way but being cut short."""
        if not (records := _reader(self).records(self._name(output))):
            return None
        fingerprints = {record.digest: record.fingerprint for record in records}
        return fingerprints.get(file_digest(output)) if self.is_whole(output) else records[-1].fingerprint

    @staticmethod
    def is_whole(output: Path) -> bool:
        with suppress(VocoderError), reading(output):
            try:
                list_arrays(output, read_signature(output))
            except CutOff:
                return False
        return output.stat().st_size > _HEADER_BYTES

    def _name(self, output: Path) -> str:
        return output.absolute().relative_to(self.folder).as_posix()


class _Reader:
    """Reads each line once, and keeps up with what other processes append."""

    def __init__(self, path: Path) -> None:
        self._path, self._position = path, 0
        self._records: defaultdict[str, list[Record]] = defaultdict(list)
        self._lock = threading.Lock()

    def records(self, name: str) -> list[Record]:
        """Oldest first."""
        with self._lock, reading(self._path), suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(self._position)
            while (line := file.readline()).endswith(b"\n"):
                self._position += len(line)
                with suppress(ValueError, TypeError):  # a damaged line makes its file count as someone else's
                    record = Record(**json.loads(line))
                    self._records[record.file].append(record)
        return self._records.get(name, [])


@lru_cache(maxsize=4)
def _reader(manifest: Manifest) -> _Reader:
    return _Reader(manifest.folder / NAME)
