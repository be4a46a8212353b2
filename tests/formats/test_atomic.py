import errno
from pathlib import Path

import pytest

from vocoder.errors import VocoderError
from vocoder.formats.atomic import atomic_output


@pytest.fixture(params=["hard links", "no hard links"])
def path(request, tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if request.param == "no hard links":
        monkeypatch.setattr(Path, "hardlink_to", unsupported)
    return tmp_path / "take.wav"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_name_appears_only_at_the_end(path):
    path = path.parent / "new/folder" / path.name
    with atomic_output(path, overwrite=False) as file:
        file.write(b"new")
        file.flush()
        assert not path.exists()  # so a kill cannot leave a partial file under it
    assert contents(path.parent) == {"take.wav": b"new"}


def test_only_overwrite_replaces(path):
    path.write_bytes(b"old")
    with pytest.raises(VocoderError, match="--overwrite"), atomic_output(path, overwrite=False):
        pass
    assert contents(path.parent) == {"take.wav": b"old"}
    with atomic_output(path, overwrite=True) as file:
        file.write(b"new")
    assert contents(path.parent) == {"take.wav": b"new"}


def test_a_file_that_appears_meanwhile_is_kept(path):
    with pytest.raises(VocoderError, match="--overwrite"), atomic_output(path, overwrite=False):
        path.write_bytes(b"theirs")
    assert contents(path.parent) == {"take.wav": b"theirs"}


def test_an_interrupt_keeps_the_old_file(path):
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_output(path, overwrite=True) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert contents(path.parent) == {"take.wav": b"old"}


def test_impossible_places_are_named(tmp_path):
    with pytest.raises(VocoderError, match="folder or device"), atomic_output(tmp_path, overwrite=True):
        pass
    (tmp_path / "file").touch()
    with pytest.raises(VocoderError, match="cannot be written"), atomic_output(tmp_path / "file/a.wav", True):
        pass
