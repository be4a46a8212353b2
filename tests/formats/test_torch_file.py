"""Files that PyTorch would never write, assembled from pickle opcodes."""

import pickle
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

from vocoder.errors import VocoderError
from vocoder.formats import inert_pickle
from vocoder.formats.checkpoint import read_checkpoint


def literal(value):
    return pickle.dumps(value, 2)[2:-1]


def tensor(offset=0, shape=(4,), strides=(1,), count=4, key="0"):
    storage = (
        b"(" + literal("storage") + b"ctorch\nFloatStorage\n" + b"".join(map(literal, (key, "cpu", count)))
    )
    view = b"".join(map(literal, (offset, shape, strides)))
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + b"tQ" + view + b"tR"


def mapping(**items):
    return b"}(" + b"".join(literal(key) + value for key, value in items.items()) + b"u"


@pytest.fixture
def load(tmp_path):
    """Reads a zip with this pickle and one storage of 0, 1, 2, 3, and checks that it took little memory."""

    def run(opcodes, compression=zipfile.ZIP_STORED, **records):
        members = {"data.pkl": b"\x80\x02" + opcodes + b".", "data/0": np.arange(4, dtype="<f4").tobytes()}
        with zipfile.ZipFile(tmp_path / "g.pt", "w", compression) as archive:
            for name, content in (members | records).items():
                archive.writestr(f"any/{name}", content)
        tracemalloc.start()
        try:
            return {name: value.tolist() for name, value in read_checkpoint(tmp_path / "g.pt").items()}
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert peak < 64 << 20

    return run


def test_nothing_that_the_file_names_is_called(load, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    assert load(mapping(w=tensor(), hook=literal(Touch()))) == {"w": [0, 1, 2, 3]}
    assert not (tmp_path / "ran").exists()


def test_tensors_beside_the_generator_are_not_read(load):
    absent = mapping(w=tensor(key="absent"))
    assert load(mapping(generator=mapping(w=tensor(1, (2,), (2,))), ema=absent)) == {"w": [1, 3]}


@pytest.mark.parametrize(
    ("view", "message"),
    [
        ({"offset": 1}, "outside its storage"),
        ({"strides": (2,)}, "outside its storage"),
        ({"offset": -1}, "invalid tensor shape"),
        ({"offset": 3, "strides": (-1,)}, "invalid tensor shape"),
        ({"shape": (1,) * 9, "strides": (1,) * 9}, "invalid tensor shape"),
        ({"shape": (8,), "count": 8}, "missing or too short"),
        ({"key": "../data.pkl"}, "missing or too short"),
        ({"shape": (1 << 20, 1 << 10), "strides": (0, 0)}, "expand to more than 256 MiB"),
    ],
)
def test_views_stay_inside_their_storage_and_the_limits(load, view, message):
    with pytest.raises(VocoderError, match=message):
        load(mapping(w=tensor(**view)))


@pytest.mark.parametrize(
    "opcodes",
    [
        pytest.param(b"Nr\xff\xff\xff\x7f", id="huge memo index"),
        pytest.param(b"})" + b"\x85" * 100_000 + b"Ns", id="deeply nested key"),
        pytest.param(b"})" + b"q\x01h\x01\x86" * 200 + b"Ns", id="exponential key"),
        pytest.param(b"]q\x01h\x01a", id="list that holds itself"),
    ],
)
def test_pickles_that_exhaust_the_standard_reader_are_harmless(load, opcodes):
    assert load(mapping(w=tensor(), extra=opcodes)) == {"w": [0, 1, 2, 3]}


def test_a_huge_declared_length_allocates_nothing(load):
    with pytest.raises(VocoderError, match="damaged"):
        load(b"\x8e" + (1 << 40).to_bytes(8, "little"))


def test_shared_containers_count_each_time(load):
    with pytest.raises(VocoderError, match="over 500,000 entries"):
        load(b"]q\x01(" + b"h\x01" * 1000 + b"e")


def test_the_index_is_bounded(load, monkeypatch):
    with pytest.raises(VocoderError, match="index is over 16 MiB"):
        load(bytes(17 << 20), zipfile.ZIP_DEFLATED)
    monkeypatch.setattr(inert_pickle, "MAX_OPCODES", 1000)
    with pytest.raises(VocoderError, match="more than 1,000 steps"):
        load(b"]" * 1000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"byteorder": b"big"}, "big-endian"),
        ({"constants.pkl": b""}, "TorchScript"),
        ({"compression": zipfile.ZIP_BZIP2}, "compression method"),
    ],
)
def test_unsupported_archives_are_named(load, options, message):
    with pytest.raises(VocoderError, match=message):
        load(mapping(w=tensor()), **options)
