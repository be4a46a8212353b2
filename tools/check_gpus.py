"""Checks the shaders for GPUs that this machine lacks. It needs Debian on x86-64, and works in .gpus.

spills       compiles with Mesa's compilers for AMD, Intel and Apple. It fails on a compile error, a
             validation message, or too much arithmetic in shaders that spill registers
tiles        executes on lavapipe each tile that the last `spills` chose. Run tools/check.py before it
metal        translates the shaders to Metal, as MoltenVK does
swiftshader  executes every kernel on a Vulkan implementation that shares nothing with Mesa
windows      runs the command line under wine. It needs root
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from check import VULKAN, lavapipe
from gpus import debian, fakes, wine

from vocoder.common.cores import usable_cores
from vocoder.executors.vulkan.shader import MODULES

TOOLS = Path(__file__).resolve().parent
MODELS = ["bigvgan_v2_24khz_100band_256x", "hifigan_v1", "vocos-mel-24khz", "dac_44khz"]
OTHER_FAMILIES = ["snac_24khz", "vocos-encodec-24khz", "wavtokenizer-large-speech-75token"]
OTHER_FAMILIES += ["kokoro-82m", "chatterbox-hift", "xtts-v2", "index-tts", "stable-audio-open-1.0-vae"]
OTHER_FAMILIES += ["mimi", "qwen3-tts-tokenizer-12hz"]


def spills(options: argparse.Namespace, scratch: Path) -> bool:
    models = options.model or MODELS + OTHER_FAMILIES
    pythons = {device: fakes.python_on(device, scratch) for device in options.device or fakes.FAKES}

    def check(device: str) -> bool:
        python, variables = pythons[device]
        command = [*python, "-m", "gpus.spills", device, "all" if options.every_length else "long", *models]
        done = subprocess.run(
            command, cwd=TOOLS, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        print(done.stdout, end="", flush=True)
        return done.returncode == 0 and "Validation" not in done.stdout

    with ThreadPoolExecutor(usable_cores()) as pool:
        return all(list(pool.map(check, pythons)))


def tiles(options: argparse.Namespace, scratch: Path) -> bool:
    if not (driver := lavapipe(VULKAN)):
        sys.exit("Run tools/check.py first, which installs a lavapipe with matrices.")
    variables = {
        "VK_DRIVER_FILES": str(driver),
        "LD_LIBRARY_PATH": str(VULKAN / "lib"),
        "XDG_CACHE_HOME": str(scratch),
    }
    command = [sys.executable, "-m", "gpus.tiles", *(options.device or fakes.FAKES)]
    return subprocess.run(command, cwd=TOOLS, env=os.environ | variables).returncode == 0


def metal(options: argparse.Namespace, scratch: Path) -> bool:
    """MoltenVK has no cooperative matrices, so it never gets those modules."""
    root = fakes.mesa()
    translate = [*debian.command_in(root, root / "usr/bin/spirv-cross"), "--msl", "--msl-version", "30100"]
    modules = [path for path in sorted(MODULES.glob("*.spv")) if ".matrix" not in path.name]
    failed = {
        module.name
        for module in modules
        for binding in ([], ["--msl-argument-buffers", "--msl-argument-buffer-tier", "1"])
        if subprocess.run([*translate, *binding, module], stdout=subprocess.DEVNULL).returncode
    }
    print(f"{len(modules) - len(failed)} of {len(modules)} modules translate to Metal.", *sorted(failed))
    return not failed


def swiftshader(options: argparse.Namespace, scratch: Path) -> bool:
    root = debian.unpack("swiftshader", "bookworm", "chromium-common", dependencies=False)
    driver = root / "usr/lib/chromium/vk_swiftshader_icd.json"
    variables = os.environ | {"VK_DRIVER_FILES": str(driver), "XDG_CACHE_HOME": str(scratch)}
    command = [sys.executable, "-m", "vocoder", "compare", "--kernels", "--device", "vulkan"]
    return subprocess.run(command, env=variables).returncode == 0


def windows(options: argparse.Namespace, scratch: Path) -> bool:
    return wine.run_script(TOOLS / "gpus/windows.py")


def main() -> None:
    checks = {check.__name__: check for check in (spills, tiles, metal, swiftshader, windows)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checks", nargs="+", choices=checks)
    parser.add_argument("--device", action="append", choices=fakes.FAKES, help="Default: all.")
    parser.add_argument("--model", action="append", help="A catalog name. Default: one of each family.")
    parser.add_argument(
        "--every-length", action="store_true", help="Also compile short clips' and streams' shaders."
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if failed := [name for name in options.checks if not checks[name](options, Path(scratch))]:
            sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
