"""Builds the wheel, and runs it away from the checkout."""

import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
import soundfile

ROOT = Path(__file__).parents[1]

# Python imports this at start-up. It turns any use of the network into an error.
OFFLINE = """
import sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise RuntimeError("the network was used")

sys.addaudithook(refuse)
"""


def python(*arguments, cwd=None):
    subprocess.run([sys.executable, *arguments], cwd=cwd, check=True, timeout=120)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, so that a file missing from either one shows."""
    folder = tmp_path_factory.mktemp("dist")
    python("-m", "build", "--no-isolation", "--outdir", folder, ROOT)
    [built] = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    python("-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--no-compile", "-t", folder, wheel)
    (folder / "sitecustomize.py").write_text(OFFLINE)
    return folder


def test_the_wheel_is_small_pure_and_has_one_name(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert wheel.name.endswith("-py3-none-any.whl")
    assert wheel.stat().st_size < 12e6
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"vocoder"}
    assert not [name for name in names if name.endswith((".so", ".pyd", ".dll", ".pyc"))]
    shaders = {f"vocoder/data/{path.relative_to(ROOT).as_posix()}" for path in ROOT.glob("shaders/**/*.spv")}
    assert shaders
    assert shaders | {"vocoder/py.typed", "vocoder/listening/page/page.html"} <= set(names)


def test_the_sdist_takes_no_stray_folders(wheel):
    with tarfile.open(next(wheel.parent.glob("*.tar.gz"))) as sdist:
        folders = {name.split("/")[1] for name in sdist.getnames() if name.count("/") > 1}
    assert folders == {"benchmarks", "docs", "models", "shaders", "tests", "tools", "vocoder"}


@pytest.mark.parametrize("loader", [True, False], ids=["as it is", "no Vulkan loader"])
def test_the_installed_demo_runs_offline(installed, tmp_path, loader):
    path = [str(installed)]
    if not loader:
        (tmp_path / "vulkan.py").write_text("raise OSError('Cannot find Vulkan SDK version')")
        path.append(str(tmp_path))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(path), "VOCODER_DEVICE": "auto"}

    def run(*line):
        done = subprocess.run(
            line, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    assert str(installed) in run(
        sys.executable, "-c", "from vocoder.common.folders import MODELS; print(MODELS)"
    )
    message = run(installed / "bin/vocoder", "demo")
    assert "x real time" in message
    samples, rate = soundfile.read(tmp_path / "demo.wav")
    assert rate == 22050
    assert len(samples) > 2 * rate
    assert samples.std() > 0.02
    if not loader:
        assert "starter on cpu (" in message and "note: no Vulkan loader is installed" in message
        assert "auto picks cpu: no Vulkan loader is installed" in run(installed / "bin/vocoder", "devices")


def test_the_installed_demo_finds_its_shaders(installed, tmp_path, vulkan_device):
    environment = os.environ | {"PYTHONPATH": str(installed)}
    line = [installed / "bin/vocoder", "demo", "--device", "vulkan"]
    done = subprocess.run(line, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 0, done.stderr
    assert f"({vulkan_device.name}) in fp16" in done.stderr
    assert soundfile.read(tmp_path / "demo.wav")[0].std() > 0.02
