import json
import os
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from safetensors.numpy import save_file

from vocoder import Vocoder
from vocoder.architectures.families import read_architecture
from vocoder.architectures.seeded import SeededWeights
from vocoder.common.folders import MODELS
from vocoder.errors import DeviceError
from vocoder.executors.vulkan.capabilities import Capabilities, Matrices
from vocoder.executors.vulkan.kernels import lowering
from vocoder.graph.ops import AliasFreeSnake
from vocoder.inputs.kind import InputOptions
from vocoder.inputs.latents import Latents
from vocoder.inputs.mels import Mels
from vocoder.loading import catalog
from vocoder.loading.definition import Definition
from vocoder.runtime import devices

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.register_profile("emulated", settings.get_profile("quick"), max_examples=6)
settings.load_profile("quick")

WAVEFORMS = Path(__file__).parent / "fixtures/waveforms"
CASES = json.loads((WAVEFORMS / "cases.json").read_text())
SMALL_MODELS = [name for name, case in CASES.items() if case["changes"] and "variant" not in case]
MODEL_GROUPS = {
    "any_case": list(CASES),  # published models and variants too
    "small_model": SMALL_MODELS,  # one or more of every family
    "streaming_model": [name for name in SMALL_MODELS if name not in ("wavtokenizer", "styletts")],
    "small_codec": ["dac, odd", "snac", "vocos, encodec", "wavtokenizer", "mimi, small"],
}
MODEL_GROUPS["plain_model"] = [
    name for name in SMALL_MODELS if name not in ("styletts", "oobleck")
]  # one input, mono
MODEL_GROUPS["plain_streaming_model"] = [
    name for name in MODEL_GROUPS["plain_model"] if name != "wavtokenizer"
]
MODEL_GROUPS["small_mel_model"] = [
    name for name in SMALL_MODELS if name not in (*MODEL_GROUPS["small_codec"], "styletts", "oobleck")
]


def pytest_generate_tests(metafunc):
    """An argument that is named after a group runs a test on each of its models."""
    for argument, names in MODEL_GROUPS.items():
        if argument in metafunc.fixturenames:
            metafunc.parametrize(argument, names)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "vulkan_device" in item.fixturenames:
            item.add_marker("vulkan")


def pytest_runtest_setup(item):
    if item.get_closest_marker("matrices") and not _best_device().matrices:
        _lacking("the Vulkan device has no cooperative matrices")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """The validation layer prints what it finds, and that fails the test."""
    report = yield
    if report.passed and "Validation Error" in report.capstdout:
        report.outcome, report.longrepr = "failed", report.capstdout
    return report


def _config(base, changes):
    return (catalog.published()[base].config if base else {}) | changes


def _lacking(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@cache
def _best_device():
    try:
        found = devices.list_devices()
        return found[devices.choose("vulkan", found)]
    except DeviceError as error:
        _lacking(str(error))


@pytest.fixture(scope="session")
def lacking():
    """Skips a test for want of a tool, except in CI, where that is a failure."""
    return _lacking


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        run = tmp_path_factory.getbasetemp()  # one run's workers share their probes and compiled kernels
        patch.setenv(
            "XDG_CACHE_HOME", str((run.parent if "PYTEST_XDIST_WORKER" in os.environ else run) / "cache")
        )
        patch.delenv("VOCODER_DEVICE", raising=False)
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/vocoder"


@pytest.fixture(scope="session")
def data():
    """The folder of third-party recordings, mels and trained weights that the repository does not hold."""
    folder = os.environ.get("VOCODER_TEST_DATA")
    if not folder:
        pytest.skip("VOCODER_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def cases(data):
    """Small files from other projects, with the results that their own code gives."""
    return data.parent / "cases"


@pytest.fixture(scope="session")
def cpu():
    """How a model describes this machine's CPU."""
    with Vocoder.load("starter", device="cpu") as model:
        return model.device


@pytest.fixture(scope="session")
def vulkan_device():
    return _best_device()


@pytest.fixture(scope="session")
def open_gpu(vulkan_device):
    """Opens the best device, posing as whatever `weaken` makes of its capabilities."""
    from vocoder.executors.vulkan.gpu import Gpu

    def open_as(weaken=lambda capabilities: capabilities):
        return Gpu(lambda found: (devices.choose("vulkan", found), weaken(vulkan_device)))

    return open_as


@pytest.fixture(scope="session")
def on_gpu(vulkan_device):
    """Makes a graph's executor, for a `with` block."""
    from vocoder.executors.vulkan.executor import VulkanExecutor

    return lambda graph, gpu, precision="fp32": closing(VulkanExecutor(graph, gpu, precision))


@pytest.fixture(scope="session")
def gpu(open_gpu):
    with closing(open_gpu()) as opened:
        yield opened


@pytest.fixture(scope="session")
def minimal_gpu(open_gpu):
    """The specification's minimum limits, no 16-bit types, no subgroups and no matrices."""
    with closing(open_gpu(lambda capabilities: capabilities.at_minimum())) as opened:
        yield opened


@pytest.fixture(scope="session")
def define():
    """Makes a fixture case's model, on seeded weights."""

    def make(name):
        case = CASES[name]
        weights = SeededWeights(case["alphas"]) if "alphas" in case else SeededWeights()
        architecture = read_architecture(_config(case["base"], case["changes"]), case["base"] or name)
        return Definition(name, architecture, architecture.build(weights), name)

    return make


@pytest.fixture(scope="session")
def upstream():
    """Lists the features of a fixture case's clips, each with the audio of upstream's PyTorch code."""
    with np.load(WAVEFORMS / "waveforms.npz") as archive:
        arrays = dict(archive)

    def pairs(definition):
        takes, case, found = definition.architecture.takes, CASES[definition.name], []
        for index, frames in enumerate(case["lengths"]):
            if isinstance(takes, Mels):
                features = dict(takes.example_features(frames))
                if not isinstance(takes, Latents):
                    features["mel"] = arrays["mel"][: takes.bands, :frames]
            else:
                tokens = takes.example(frames)[: case["codebooks"][index] if "codebooks" in case else None]
                features = takes.batch(tokens, InputOptions()).clips[0].read()
            found.append((features, arrays[f"{definition.name}/{frames}"]))
        return found

    return pairs


@pytest.fixture(scope="session")
def seeded(tmp_path_factory):
    """Makes the folder of a catalog model with changed settings and made-up weights."""

    def make(name, edit=lambda tensors: None, **changes):
        folder, weights = tmp_path_factory.mktemp("model") / name, SeededWeights()
        folder.mkdir()
        config = _config(name, changes)
        read_architecture(config, name).build(weights)
        edit(weights.made)
        save_file(weights.made, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    return make


@pytest.fixture(scope="session")
def saved(seeded):
    """Makes the folder of a fixture case's model."""
    return lambda name, *edit: seeded(CASES[name]["base"], *edit, **CASES[name]["changes"])


@pytest.fixture(scope="session")
def small_bigvgan(seeded):
    """Makes the folder of a BigVGAN with few distinct kernels, which a software driver compiles quickly."""
    shape = {
        "upsample_initial_channel": 16,
        "upsample_rates": [4],
        "upsample_kernel_sizes": [8],
        "hop_size": 4,
    }
    blocks = {"resblock_kernel_sizes": [3], "resblock_dilation_sizes": [[1, 3]]}
    return lambda **options: seeded("bigvgan_base_22khz_80band", **shape, **blocks, **options)


@pytest.fixture(scope="session")
def large_gpu():
    """The capabilities of a GPU that need not be there."""
    matrices = Matrices(16, 16, 16, 32, True, True)
    return Capabilities(
        "Large", "discrete", "1.0", "1", 1 << 36, 132, 32, 1 << 32, 1 << 31, 1024, 49152, True, matrices
    )


@pytest.fixture
def break_snake(monkeypatch):
    """Makes the GPU's fused snakes return wrong numbers at some precisions, in one layer or in all."""

    def at(*precisions, layer=None):
        def lower(node, op, target, real=lowering.KERNELS[AliasFreeSnake]):
            if target.precision in precisions and layer in (None, node.name):
                op = replace(op, snake=replace(op.snake, inv_beta=0.7 * op.snake.inv_beta))
            return real(node, op, target)

        monkeypatch.setitem(lowering.KERNELS, AliasFreeSnake, lower)

    return at


@pytest.fixture(scope="session")
def spoken():
    """The demo's sentence, at 22,050 Hz."""
    with Vocoder.load("starter", device="cpu") as model:
        return model.decode(np.load(MODELS / "starter/demo.npy"))
