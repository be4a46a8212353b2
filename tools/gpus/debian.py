"""Unpacks Debian packages into .gpus. It installs nothing, and leaves the system's apt as it is."""

import subprocess
from pathlib import Path

HOME = Path(__file__).resolve().parents[2] / ".gpus"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
LIBRARIES = "usr/lib/x86_64-linux-gnu"


def unpack(name: str, suite: str, *packages: str, dependencies: bool = True) -> Path:
    """A folder with these packages' files, made on the first call."""
    root, downloads = HOME / name, HOME / f"{name}.downloads"
    if root.exists():
        return root
    if dependencies:
        wanted = ["install", "--yes", "--download-only", "--no-install-recommends", *packages]
    else:
        wanted = ["download", *packages]
    apt(suite, downloads, *wanted)
    draft = root.with_suffix(".draft")
    for package in downloads.glob("*.deb"):
        subprocess.run(["dpkg", "--extract", package, draft], check=True)
        package.unlink()
    return draft.rename(root)


def apt(suite: str, downloads: Path, *arguments: str) -> None:
    """Runs apt-get on one suite of the system's own mirror, as if no package were installed."""
    state = HOME / "apt" / suite
    for folder in (state / "lists/partial", state / "empty", downloads / "partial"):
        folder.mkdir(parents=True, exist_ok=True)
    (state / "status").touch()
    (state / "sources.list").write_text(
        "".join(f"{kind} [signed-by={KEYRING}] {_mirror()} {suite} main\n" for kind in ("deb", "deb-src"))
    )
    options = {
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": state / "empty",
        "Dir::State::Lists": state / "lists",
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
        "Dir::Cache::Archives": downloads,
        "Debug::NoLocking": "true",
        "APT::Sandbox::User": "root",
    }
    command = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
    for step in (["update"], arguments):
        subprocess.run([*command, *step], cwd=downloads, check=True, stdout=subprocess.DEVNULL)


def command_in(root: Path, program: str | Path, *loader_options: str | Path) -> list[str | Path]:
    """The unpacked libraries need their own C library, so their dynamic loader starts the program."""
    libraries = root / LIBRARIES
    loader = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, *loader_options]
    return [*loader, "--argv0", program, program]


def _mirror() -> str:
    known = subprocess.check_output(["apt-get", "indextargets", "--format", "$(REPO_URI)"], text=True).split()
    if mirrors := [address for address in known if address.rstrip("/").endswith("/debian")]:
        return mirrors[0]
    raise SystemExit("This needs Debian's package lists. Run `apt-get update` on a Debian system.")
