import json
import shutil
import zipfile

import numpy as np
import pytest
import xxhash
from safetensors.numpy import save_file

from vocoder.errors import VocoderError
from vocoder.formats.checkpoint import file_digest, read_checkpoint

RAMP = np.arange(24, dtype=np.float32)
EXPECTED = {
    "plain": RAMP.reshape(2, 3, 4),
    "transposed": RAMP.reshape(4, 6).T,
    "strided": RAMP[5:20:3],
    "expanded": np.tile(RAMP[:3], (2, 1)),
    "scalar": RAMP[7],
    "empty": np.zeros((0, 3), np.float32),
    **dict.fromkeys(["half", "bfloat", "double", "parameter"], RAMP),
}
CHECKPOINTS = ["zip.pt", "legacy.pt", "lightning.ckpt", "parallel_legacy.pt", "flat.safetensors"]


def assert_expected(tensors):
    assert tensors.keys() == EXPECTED.keys()
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(tensor, EXPECTED[name], strict=True)
        assert tensor.flags.c_contiguous and tensor.flags.writeable


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_every_container_gives_the_generator_whatever_the_suffix(files, tmp_path, name):
    assert_expected(read_checkpoint(shutil.copyfile(files / name, tmp_path / "modèle [1].BIN")))


def test_a_recompressed_archive_loads(files, tmp_path):
    path = tmp_path / "packed.pt"
    with (
        zipfile.ZipFile(files / "zip.pt") as source,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target,
    ):
        for name in source.namelist():
            target.writestr(name, source.read(name))
    assert_expected(read_checkpoint(path))


@pytest.mark.parametrize("prefix", ["", "module.", "state_dict.generator._orig_mod.", "model.model_g."])
def test_prefixes_go_and_unexpected_tensors_stay(tmp_path, prefix):
    names = ["conv_pre.weight_g", "cond_layer.weight"]
    save_file(
        {prefix + name: RAMP for name in names} | {"mpd.weight": RAMP}, tmp_path / "model", {"format": "pt"}
    )
    assert read_checkpoint(tmp_path / "model").keys() == set(names)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"shape": [25]}, "does not fit"),
        ({"data_offsets": [-4, 92]}, "invalid tensor"),
        ({"data_offsets": [4, 100]}, "cut off"),
        ({"dtype": "F8_E4M3", "shape": [96]}, "quantised"),
    ],
)
def test_a_safetensors_index_must_fit_its_data(tmp_path, changes, message):
    index = json.dumps({"w": {"dtype": "F32", "shape": [24], "data_offsets": [0, 96]} | changes}).encode()
    (tmp_path / "model").write_bytes(len(index).to_bytes(8, "little") + index + RAMP.tobytes())
    with pytest.raises(VocoderError, match=message):
        read_checkpoint(tmp_path / "model")


def test_the_published_hifigan_loads(data):
    tensors = read_checkpoint(data / "hifigan-lj-v2/generator_v2")
    assert len(tensors) == 234
    assert sum(tensor.size for name, tensor in tensors.items() if not name.endswith("_g")) == 925_985


@pytest.mark.parametrize("name", CHECKPOINTS)
@pytest.mark.parametrize("fraction", [0.1, 0.5, 0.999])
def test_a_cut_off_download_is_named(files, tmp_path, name, fraction):
    content = (files / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(len(content) * fraction)])
    with pytest.raises(VocoderError, match=f"{name}: the file is cut off"):
        read_checkpoint(tmp_path / name)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 450088331\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "a web page"),
        (b"", "empty"),
        (b'{"resblock": "1"}', "not a PyTorch or safetensors checkpoint"),
    ],
)
def test_other_files_are_named(tmp_path, content, message):
    (tmp_path / "g.pt").write_bytes(content)
    with pytest.raises(VocoderError, match=message):
        read_checkpoint(tmp_path / "g.pt")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("whole_model.pt", "no generator weights"),
        ("mel_bare.pt", "no generator weights"),
        ("absent", "No such"),
    ],
)
def test_files_without_weights_are_refused(files, name, message):
    with pytest.raises(VocoderError, match=message):
        read_checkpoint(files / name)


@pytest.mark.filterwarnings("ignore:invalid .*escape")  # pickletools, on random bytes
@pytest.mark.parametrize("name", CHECKPOINTS)
def test_corruption_raises_only_vocoder_error(files, fuzz, name):
    fuzz((files / name).read_bytes(), read_checkpoint)


def test_digest_is_of_the_content(files):
    assert file_digest(files / "zip.pt") == xxhash.xxh128_hexdigest((files / "zip.pt").read_bytes())
