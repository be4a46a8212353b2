"""Checks that vocoder installs beside the TTS systems that use it, and works inside them.

It runs after tools/check.py, with that script's Python. Its environments go into .hosts.
"""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

from check import ROOT, VULKAN, install_from_conda_forge, install_from_debian, lavapipe, run, run_tests

HOSTS = ROOT / ".hosts"
UV = (sys.executable, "-m", "uv", "--no-python-downloads")
# Each system's Python, and those of its pins that touch our dependencies.
PINS = {
    "CosyVoice": (
        "3.10",
        "numpy==1.26.4 transformers==4.51.3 soundfile==0.12.1 rich==13.7.1 gradio==5.4.0 torch==2.3.1 "
        "matplotlib==3.7.5 onnx==1.16.0",
    ),
    "Seed-VC": (
        "3.10",
        "numpy==1.26.4 transformers==4.46.3 soundfile==0.12.1 gradio==5.23.0 torch==2.4.0 scipy==1.13.1 "
        "protobuf<3.20",
    ),
    "GPT-SoVITS": ("3.10", "numpy<2 transformers<5 gradio<5 av>=11"),
    "IndexTTS": ("3.10", "numpy==2.2.6 numba==0.63.0 transformers==4.52.1 protobuf<3.20"),
    "Sesame CSM": ("3.10", "huggingface_hub==0.28.1 transformers==4.49.0"),
    "Chatterbox": ("3.11", "numpy<2"),
    "Qwen3-TTS": ("3.12", "transformers==4.57.3"),
    "the newest Python": ("3.14", ""),
}
OLDEST_TEST_TOOLS = "pytest>=8 pytest-xdist>=3.5 hypothesis>=6.100 safetensors>=0.4 ml_dtypes>=0.4"


def resolve_beside_each_system() -> None:
    for system, (python, pins) in PINS.items():
        print(f"Resolving beside {system}", flush=True)
        extras = ["--extra", "onnx", "--extra", "plots"] if "onnx" in pins else []
        command = [
            *UV,
            "pip",
            "compile",
            "--quiet",
            "--python-version",
            python,
            *extras,
            "pyproject.toml",
            "-",
        ]
        lines = pins.replace(" ", "\n")
        subprocess.run(command, input=lines, text=True, cwd=ROOT, stdout=subprocess.DEVNULL, check=True)


def test_at_the_lowest_versions() -> None:
    base, python = HOSTS / "python3.10", HOSTS / "lowest/bin/python"
    if not python.exists():
        asyncio.run(install_from_conda_forge(["python 3.10.*"], base))
        run(*UV, "venv", "--quiet", "--python", base / "bin/python", HOSTS / "lowest")
    wanted = ["--resolution", "lowest-direct", "--editable", ".[plots]", *OLDEST_TEST_TOOLS.split()]
    run(*UV, "pip", "install", "--quiet", "--python", python, *wanted)
    slow = (
        "commands/test_cluster",
        "test_packaging",
        "architectures/test_upstream",
        "executors/cpu/test_executor",
    )
    others = [f"--ignore=tests/{name}.py" for name in slow]
    run_tests(driver(), "-m", "not vulkan", *others, python=python)


def test_the_adapters() -> None:
    python = HOSTS / "upstream/bin/python"
    if not python.exists():
        run(sys.executable, "-m", "venv", HOSTS / "upstream")
    pip = (python, "-m", "pip", "install", "--quiet", "--no-compile")
    run(*pip, "--editable", ".[onnx]", "--requirement", "tools/upstream.txt")
    run(*pip, "--no-deps", "--requirement", "tools/upstream-no-deps.txt")
    # Its binaries need CUDA, and its mel code works without them.
    for library in HOSTS.glob("upstream/lib/*/site-packages/torchaudio/**/*.so"):
        library.unlink()
    if not shutil.which("npm"):
        install_from_debian("npm")
    run("npm", "pack", "--silent", "--pack-destination", HOSTS, "kokoro-js@1.2.1")  # it has Kokoro's voices
    os.environ["KOKORO_VOICES"] = str(HOSTS / "kokoro-js-1.2.1.tgz")
    # A mirror can be slow, but a timeout of weeks overflows in httpcore.
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "600"
    run_tests(driver(), "tests/adapters", "--durations=8", python=python)


def driver() -> Path:
    """Debian's has no matrices to emulate, and compiles a whole model sooner."""
    return lavapipe(Path("/usr")) or lavapipe(VULKAN)


if __name__ == "__main__":
    resolve_beside_each_system()
    test_at_the_lowest_versions()
    test_the_adapters()
