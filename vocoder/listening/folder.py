"""Writes the page's folder: index.html, and beside it a sound and a picture for each version of a clip."""

import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from vocoder.common.arrays import Floats
from vocoder.errors import JobError
from vocoder.formats.atomic import atomic_output, cannot_write, check_free, check_writable
from vocoder.formats.audio_file import write_audio
from vocoder.formats.wav import AudioFormat, Subtype
from vocoder.listening import spectrogram

PAGE, MEDIA = "index.html", "index_files"
_OWN_MEDIA = re.compile(r"clip\d+-\d+\.(wav|jpg)")
_PARTS = Path(__file__).with_name("page")
_SCRIPTS = ("elements.js", "player.js", "summary.js", "clip.js", "abx.js", "main.js")


@dataclass(frozen=True)
class Version:
    name: str
    file: str  # the stem of its sound and its picture
    hz: float  # at the top of the picture
    top: int  # the level of the brightest colour
    caption: str = ""
    distance: float | None = None  # from the first version. The clips where it is largest come first


@dataclass(frozen=True)
class Clip:
    name: str
    seconds: float
    versions: Sequence[Version]


@dataclass(frozen=True)
class Chart:
    title: str
    # For each training run, its checkpoints in order: step, value, and the name to show.
    lines: dict[str, list[tuple[int, float, str]]]


@dataclass(frozen=True)
class Contents:
    title: str
    table: Sequence[Sequence[str]]  # under a row of headings
    notes: Sequence[str]
    clips: Sequence[Clip]
    charts: Sequence[Chart] = field(default_factory=list)


def check_folder(folder: Path, overwrite: bool, others: Sequence[str] = ()) -> None:
    """Refuses before the slow part. `others` are the caller's own files in it."""
    for path in (*(folder / name for name in (PAGE, *others)), *_own_media(folder)):
        check_free(path, overwrite)
    check_writable(folder / MEDIA / PAGE)


class Draft:
    """Gathers sounds in a hidden folder, so that an earlier page stays whole until this one is."""

    def __init__(self, folder: Path, hidden: Path, overwrite: bool) -> None:
        self._folder, self._hidden, self._overwrite = folder, hidden, overwrite

    def add(
        self,
        place: tuple[int, int],
        name: str,
        samples: Floats,
        sample_rate: int,
        top: int | None = None,
        subtype: Subtype = "pcm16",
    ) -> Version:
        """`place` numbers the clip and its version. Without `top`, the picture gets a scale of its own.

        `samples` are [samples] or [samples, channels]. Several threads may add at once.
        """
        file, audio = "clip{}-{}".format(*place), samples.reshape(len(samples), -1)
        form = AudioFormat(sample_rate, audio.shape[1], subtype)
        with write_audio(self._hidden / f"{file}.wav", form) as sound:
            sound.write(audio)
        levels = spectrogram.levels(audio.mean(axis=1), sample_rate)
        top = spectrogram.scale_top(levels) if top is None else top
        with atomic_output(self._hidden / f"{file}.jpg", overwrite=False) as picture:
            picture.write(spectrogram.jpeg(levels, top))
        return Version(name, file, sample_rate / 2, top)

    def publish(self, contents: Contents) -> Path:
        folder, page = self._folder, _html(contents).encode()
        check_folder(folder, self._overwrite)
        # The earlier page goes first, so that it can never play this one's sounds.
        for path in (folder / PAGE, *_own_media(folder)):
            path.unlink(missing_ok=True)
        (folder / MEDIA).mkdir(exist_ok=True)
        for file in {version.file for clip in contents.clips for version in clip.versions}:
            for name in (f"{file}.wav", f"{file}.jpg"):
                (self._hidden / name).rename(folder / MEDIA / name)
        with atomic_output(folder / PAGE, self._overwrite) as output:
            output.write(page)
        return folder / PAGE


@contextmanager
def drafting(folder: Path, overwrite: bool) -> Iterator[Draft]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        hidden = tempfile.TemporaryDirectory(".part", ".vocoder-", folder)
    except OSError as error:
        raise cannot_write(folder, error.strerror or str(error), JobError) from None
    with hidden:
        yield Draft(folder, Path(hidden.name), overwrite)


def _own_media(folder: Path) -> list[Path]:
    return [path for path in (folder / MEDIA).glob("clip*") if _OWN_MEDIA.fullmatch(path.name)]


def _html(contents: Contents) -> str:
    """The user's text is only ever JSON here, and the scripts put it into the page as text."""

    def part(name: str) -> str:
        return (_PARTS / name).read_text(encoding="utf-8")

    look = {"media": MEDIA, "colours": spectrogram.COLOURS, "range": spectrogram.RANGE_DB}
    data = json.dumps(asdict(contents) | look, allow_nan=False, separators=(",", ":"))
    inserts = {
        "style": part("style.css"),
        "script": "\n".join(map(part, _SCRIPTS)),
        "data": re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", data),
    }
    return re.sub(r"/\* (style|script|data) \*/", lambda found: inserts[found[1]], part("page.html"))
