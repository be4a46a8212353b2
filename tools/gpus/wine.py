"""A Windows Python with this checkout installed, under wine. It needs root, for a chroot."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import rattler
from gpus.debian import HOME, LIBRARIES, unpack

PYTHON = "3.12"
# Wine finds its parts by absolute paths. The mounts end with the namespace that they are made in.
ENTER = """
root=$0; mount --rbind /dev "$root/dev" && mount --bind /proc "$root/proc" && exec chroot "$root" "$@"
"""


def run_script(script: Path) -> bool:
    root = _root()
    _install_checkout(root / "python")
    shutil.copy(script, root / "tmp")
    variables = {
        "PATH": os.environ["PATH"],
        "LANG": "C.UTF-8",
        "XDG_RUNTIME_DIR": "/tmp",
        "WINEPREFIX": "/prefix",
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe=;ucrtbase=n,b",  # NumPy needs the real C library
    }
    wine = [f"/{LIBRARIES}/wine/wine", "/python/python.exe", f"/tmp/{script.name}"]
    command = ["unshare", "--mount", "sh", "-c", ENTER, root, *wine]
    return subprocess.run(command, env=variables, stdin=subprocess.DEVNULL).returncode == 0


def _root() -> Path:
    """Unpacking runs no package's scripts, so this does what wine needs of them."""
    root = unpack("wine", "sid", "wine", "wine64", "dash", "coreutils", "libc-bin")
    for name in ("dev", "proc", "tmp"):
        (root / name).mkdir(exist_ok=True)
    for name in ("bin", "lib", "lib64"):
        if not (root / name).exists():
            (root / name).symlink_to(f"usr/{name}")
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    zlib = bytearray((root / "usr/x86_64-w64-mingw32/lib/zlib1.dll").read_bytes())
    zlib[64:96] = b"Wine builtin DLL".ljust(32, b"\0")
    (root / LIBRARIES / "wine/x86_64-windows/zlib1.dll").write_bytes(zlib)
    return root


def _install_checkout(prefix: Path) -> None:
    async def install_python() -> None:
        records = await rattler.solve(["conda-forge"], [f"python {PYTHON}.*"], platforms=["win-64", "noarch"])
        await rattler.install(records, prefix, platform=rattler.Platform("win-64"), show_progress=False)

    if not (prefix / "python.exe").exists():
        asyncio.run(install_python())
    target = [
        "--python-platform",
        "windows",
        "--python-version",
        PYTHON,
        "--target",
        prefix / "Lib/site-packages",
    ]
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", sys.executable]
    subprocess.run([*install, *target, "--reinstall-package", "vocoder", HOME.parent], check=True)
