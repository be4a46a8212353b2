"""Files on the Hugging Face Hub. Whatever is cached is found without the network."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from vocoder.common.folders import read_cache, write_cache
from vocoder.errors import VocoderError

_REPO = r"(?P<repo>[A-Za-z0-9_][A-Za-z0-9_.-]*/[A-Za-z0-9_][A-Za-z0-9_.-]*)"
_REVISION = r"(?P<revision>refs/(?:pr|convert)/\w+|[^/]+)"
_FORMS = (
    rf"https://(?:huggingface|hf)\.co/{_REPO}(?:/(?:tree|blob|resolve)/{_REVISION}(?:/(?P<path>[^?]*))?)?/?(?:\?.*)?",
    rf"(?:hf://)?{_REPO}(?:/(?P<path>[^@]*))?(?:@(?P<revision>refs/\w+/\w+|[^/]+))?",
    rf"(?:hf://)?{_REPO}@{_REVISION}/(?P<path>.*)",
)


@dataclass
class HubPlace:
    repo: str
    path: str = ""  # of a folder or file in it
    revision: str | None = None
    _listed: list[str] = field(default_factory=list, init=False)  # by the hub just now, and yet to be cached

    @classmethod
    def parse(cls, name: str) -> "HubPlace | None":
        """From owner/repo/sub/folder@revision, an hf:// address or a page's URL."""
        if not (found := next(filter(None, (re.fullmatch(form, name) for form in _FORMS)), None)):
            return None
        path, revision = unquote(found["path"] or "").strip("/"), found["revision"]
        return None if ".." in path.split("/") else cls(found["repo"], path, revision and unquote(revision))

    def cached(self, name: str) -> Path | None:
        import huggingface_hub

        found = huggingface_hub.try_to_load_from_cache(self.repo, name, revision=self.revision)
        return Path(found) if isinstance(found, str) else None

    def download(self, name: str) -> Path:
        import huggingface_hub

        with _hub_errors(self.repo):
            path = self.cached(name) or Path(
                huggingface_hub.hf_hub_download(self.repo, name, revision=self.revision)
            )
        if self._listed:
            write_cache(self._key(_snapshot(path, name)), "\n".join(self._listed).encode())
        return path

    def files(self, usual: Sequence[str], enough_offline: Callable[[Sequence[str]], bool]) -> list[str]:
        """All the repository's files. Any of the `usual` names that is cached leads to the others.

        The hub's cache may hold only one of several checkpoints, so we keep the whole list in our own.
        """
        import huggingface_hub

        names = [f"{self.path}/{name}".lstrip("/") for name in usual] + [self.path] * bool(self.path)
        with _hub_errors(self.repo):
            snapshot = next((_snapshot(path, name) for name in names if (path := self.cached(name))), None)
        if snapshot and (known := read_cache(self._key(snapshot))):
            return known.decode().splitlines()
        try:
            with _hub_errors(self.repo):
                self._listed = huggingface_hub.list_repo_files(self.repo, revision=self.revision)
            return self._listed
        except VocoderError:
            paths = (
                [path.relative_to(snapshot) for path in snapshot.rglob("*") if path.is_file()]
                if snapshot
                else []
            )
            if enough_offline(found := sorted(path.as_posix() for path in paths)):
                return found  # another program downloaded them
            raise

    def _key(self, snapshot: Path) -> str:
        return f"all files {self.repo} {snapshot.name}"


def _snapshot(path: Path, name: str) -> Path:
    """The cache's folder for the commit that has the file `name` at `path`."""
    return path.parents[name.count("/")]


@contextmanager
def _hub_errors(repo: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except Exception as error:  # network errors belong to whichever HTTP library huggingface_hub uses
        # A failed download hides the server's answer behind "not in the cache".
        reason = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else None
        reason = reason or error
        detail = str(reason).strip().partition("\n")[0] or type(reason).__name__
        if isinstance(reason, errors.GatedRepoError):
            advice = "the model is gated. Accept its terms on its page and run `hf auth login`"
        elif isinstance(reason, errors.RepositoryNotFoundError):
            advice = (
                "no such path or Hugging Face model. Check the name, run `hf auth login` if it is private"
            )
        elif isinstance(reason, errors.HfHubHTTPError):
            advice = f"the Hugging Face Hub refused the download ({detail}). Try again later"
        else:
            advice = f"the download failed ({detail}). Check the network, HF_HUB_OFFLINE and free disk space"
        raise VocoderError(
            f"{repo}: {advice}, or fetch its checkpoint and config another way and give their folder as the "
            "model. The model `starter` needs no download."
        ) from error
