import random
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from vocoder.errors import VocoderError


@pytest.fixture(scope="session")
def files():
    """What tools/fixtures/files.py saved with PyTorch."""
    return Path(__file__).parents[1] / "fixtures/files"


@pytest.fixture
def fuzz(tmp_path):
    """Calls `read` on seeded corruptions of `content`. Only VocoderError may come out."""

    def run(content, read, rounds=400):
        rng = random.Random(0)
        path = tmp_path / "fuzzed"
        refused = 0
        for _ in range(rounds):
            mutant = bytearray(content)
            for _ in range(rng.randint(1, 3)):
                at, other, size = rng.randrange(len(content)), rng.randrange(len(content)), rng.randint(1, 4)
                patch = rng.choice([rng.randbytes(size), b"\xff" * size, content[other : other + size]])
                mutant[at : at + size] = patch if rng.random() < 0.9 else b""
            path.write_bytes(mutant)
            try:
                read(path)
            except VocoderError as error:
                assert str(path) in str(error)
                refused += 1
        assert 0 < refused < rounds

    return run


@pytest.fixture
def full_disk():
    """A context in which no file can grow past `size` bytes."""
    resource = pytest.importorskip("resource")

    @contextmanager
    def limit(size):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
            signal.signal(signal.SIGXFSZ, handler)

    return limit
