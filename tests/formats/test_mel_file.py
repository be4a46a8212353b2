import json
import tracemalloc
import zipfile
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from vocoder.errors import VocoderError
from vocoder.formats.mel_file import write_mel
from vocoder.formats.own_files import stored_fingerprint
from vocoder.inputs.kind import InputOptions
from vocoder.inputs.mels import Mels
from vocoder.mel.recipe import MelRecipe

RECIPE = MelRecipe(22050, 1024, 256, 1024, 80, 0, 8000)
MEL = -(np.arange(240, dtype=np.float32).reshape(3, 80).T % 32) / 4 - 2  # as in tools/fixtures/files.py
SAVERS = {
    "npy": np.save,
    "npz": lambda file, mel: np.savez(file, audio=np.zeros(80), text="hi", notes={}, features=mel),
    "compressed": lambda file, mel: np.savez_compressed(file, mel),
    "safetensors": lambda file, mel: save_file({"mel": np.ascontiguousarray(mel)}, file.name),
}


@pytest.fixture
def save(tmp_path):
    def run(mel, kind="npy"):
        path = tmp_path / "prise [é].MEL"
        with path.open("wb") as file:
            SAVERS[kind](file, mel)
        return path

    return run


def open_mel(path, recipe, **options):
    return Mels.of(recipe).open(path, InputOptions(**options))


def read(path, **options):
    return [clip.read()["mel"] for clip in open_mel(path, RECIPE, **options)]


@pytest.mark.parametrize("kind", SAVERS)
@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f4", ">f8", ml_dtypes.bfloat16])
def test_every_format_and_type_gives_the_same_mel(save, kind, dtype):
    np.testing.assert_array_equal(read(save(MEL.astype(dtype), kind))[0], MEL, strict=True)


@pytest.mark.parametrize("name", ["mel_bare.pt", "mel_dict.pt"])
def test_pytorch_files(files, name):
    np.testing.assert_array_equal(read(files / name), MEL[None], strict=True)


@pytest.mark.parametrize("kind", SAVERS)
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("frames_first", [False, True])
@pytest.mark.parametrize("whole_bytes", [0, 1 << 20])
def test_batches_read_whole_and_in_blocks(save, kind, order, frames_first, whole_bytes, monkeypatch):
    monkeypatch.setattr("vocoder.inputs.mels.WHOLE_FILE_BYTES", whole_bytes)
    batch = np.random.default_rng(0).uniform(-9, -3, (2, 3, 80, 11)).astype(np.float32)
    clips = open_mel(
        save(np.array(batch.swapaxes(-1, -2) if frames_first else batch, order=order), kind), RECIPE
    )
    for clip, expected in zip(clips, batch.reshape(6, 80, 11), strict=True):
        blocks = [block["mel"] for block in clip.blocks(5)]
        assert [block.shape[1] for block in blocks] == [5, 5, 1]
        np.testing.assert_array_equal(np.concatenate(blocks, axis=1), expected)
        np.testing.assert_array_equal(clip.read()["mel"], expected)


def test_key_settles_two_candidates(tmp_path):
    path = tmp_path / "two.npz"
    np.savez(path, before=MEL, after=MEL - 1, attention=np.ones((3, 9)))
    with pytest.raises(VocoderError, match=r"before \(80, 3\), after \(80, 3\)\. Pick one with --key"):
        read(path)
    with pytest.raises(VocoderError, match="no mel named 'mel'"):
        read(path, key="mel")
    np.testing.assert_array_equal(read(path, key="after")[0], MEL - 1)


@pytest.mark.parametrize(
    ("mel", "kind", "message"),
    [
        (MEL[:64], "npz", "takes 80 bands"),
        (MEL[0], "safetensors", "none of its arrays"),
        (MEL[:, :0], "npy", "at least one frame"),
        (MEL * 9, "npy", 'mel_scale="db"'),
        ({"mel": MEL}, "npy", "pickled"),
        (np.where(np.arange(3) == 2, np.nan, MEL), "npy", "frame 2 "),
    ],
)
def test_messages_name_the_file_literally(save, mel, kind, message):
    with pytest.raises(VocoderError, match=rf"prise \[é\]\.MEL: .*{message}"):
        list(open_mel(save(mel, kind), RECIPE)[0].blocks(1))


@pytest.mark.parametrize("kind", SAVERS)
def test_cut_off_and_corrupt_files(save, fuzz, kind):
    path = save(MEL, kind)
    content = path.read_bytes()
    path.write_bytes(content[:-5])
    with pytest.raises(VocoderError, match="cut off"):
        open_mel(path, RECIPE)
    fuzz(content, read, rounds=200)


def test_expansion_is_refused_before_unpacking(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open("mel.npy", "w") as member:
            header = {"descr": "<f4", "fortran_order": False, "shape": (80, 1 << 22)}
            np.lib.format.write_array_header_1_0(member, header)
            member.write(bytes(8192))
        archive.getinfo("mel.npy").file_size = 2_000_000_000
    with pytest.raises(VocoderError, match="expand to more than"):
        read(tmp_path / "bomb.npz")


def test_numpy_reads_what_we_write(tmp_path):
    blocks = [MEL[:, :1], MEL[:, :0], MEL[:, 1:]]
    assert write_mel(tmp_path / "a.npy", blocks, RECIPE) == write_mel(tmp_path / "a.npz", blocks, RECIPE) == 3
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), MEL, strict=True)
    with np.load(tmp_path / "a.npz") as archive:
        np.testing.assert_array_equal(archive["mel"], MEL, strict=True)
        metadata = json.loads(archive["vocoder"].item())
    assert (metadata["version"], MelRecipe(**metadata["recipe"])) == (1, RECIPE)


def test_our_npz_needs_no_options_and_keeps_its_fingerprint(tmp_path, save):
    square = np.tile(MEL, 27)[:, :80]
    write_mel(tmp_path / "a.npz", [square], RECIPE, fingerprint="f00d")
    np.testing.assert_array_equal(read(tmp_path / "a.npz")[0], square)
    assert stored_fingerprint(tmp_path / "a.npz") == "f00d"
    assert stored_fingerprint(save(MEL, "npz")) is stored_fingerprint(tmp_path / "absent") is None


def test_another_recipe_or_version_is_refused(tmp_path):
    write_mel(tmp_path / "a.npz", [MEL], replace(RECIPE, fmax=11025, scale="htk"))
    with pytest.raises(VocoderError, match=r"\(fmax is 11025, not 8000; scale is htk, not slaney\)"):
        read(tmp_path / "a.npz")
    np.savez(tmp_path / "b.npz", mel=MEL, vocoder='{"version": 2}')
    with pytest.raises(VocoderError, match="format 2, not 1"):
        read(tmp_path / "b.npz")


@pytest.mark.parametrize("name", ["long.npy", "long.npz"])
def test_long_files_take_little_memory_both_ways(tmp_path, name):
    block = np.tile(MEL, 300)
    tracemalloc.start()
    write_mel(tmp_path / name, [block] * 100, RECIPE)  # 29 MB
    matches = [
        np.array_equal(part["mel"], block) for part in open_mel(tmp_path / name, RECIPE)[0].blocks(900)
    ]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert matches == [True] * 100
    assert peak < 4 << 20


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_a_full_disk_leaves_nothing(tmp_path, full_disk, name):
    with pytest.raises(VocoderError, match="cannot be written"), full_disk(500):
        write_mel(tmp_path / name, [MEL], RECIPE)
    assert not list(tmp_path.iterdir())
