"""Builds the SPIR-V modules that shaders/manifest.toml lists. Needs glslang, spirv-opt and spirv-val."""

import argparse
import hashlib
import itertools
import subprocess
from pathlib import Path

import tomli

SHADERS = Path(__file__).parent.parent / "shaders"


def source_digest() -> str:
    """Covers everything that the modules are built from. A test compares it with the stored one."""
    sources = [path for path in SHADERS.iterdir() if path.suffix in (".comp", ".glsl", ".toml")]
    text = "".join(path.name + path.read_text() for path in [*sorted(sources), Path(__file__)])
    return hashlib.sha256(text.encode()).hexdigest()


def build(folder: Path, optimise: bool = True) -> None:
    manifest = tomli.loads((SHADERS / "manifest.toml").read_text())
    folder.mkdir(exist_ok=True)
    for stale in folder.glob("*.spv"):
        stale.unlink()
    for group in manifest["builds"]:
        for kernel, name in itertools.product(group["kernels"], group["variants"]):
            variant, module = manifest["variants"][name], folder / f"{kernel}.{name}.spv"
            options = [f"-D{define}" for define in variant["defines"]]
            options += ["--quiet", "-V", "-P#extension GL_GOOGLE_include_directive : require"]
            target = ["--target-env", variant["target"]]
            _run("glslang", *options, *target, SHADERS / f"{kernel}.comp", "-o", module)
            if optimise:
                _run("spirv-opt", "-O", "=".join(target), module, "-o", module)
            _run("spirv-val", *target, module)
    (folder / "sources.sha256").write_text(source_digest() + "\n")


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=SHADERS / "spirv")
    parser.add_argument("--unoptimised", action="store_true")
    arguments = parser.parse_args()
    build(arguments.out, optimise=not arguments.unoptimised)
