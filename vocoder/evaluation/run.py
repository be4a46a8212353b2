"""Takes the recordings through each model in turn, so that one model and a few clips are in memory."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.errors import VocoderError, blaming
from vocoder.evaluation.candidates import ORIGINAL, Candidate
from vocoder.evaluation.recordings import Clip, read_clips
from vocoder.evaluation.scores import Band, installed_scores, measure, quiet_packages
from vocoder.jobs.convert import TAIL_FRAMES
from vocoder.jobs.outputs import lead_in
from vocoder.jobs.pipeline import grouped
from vocoder.jobs.report import Advanced, Event, Failed, Report, Started, reporting_failure
from vocoder.listening.folder import Draft, Version
from vocoder.mel.extract import MAX_PEAK
from vocoder.model import Vocoder

_MAX_SCORING_THREADS = 8


@dataclass(frozen=True)
class Copy:
    """One model's resynthesis of one clip."""

    scores: dict[str, float | None]
    decode_seconds: float
    version: Version | None  # if there is a page


@dataclass
class Trial:
    """All that is known of one model."""

    candidate: Candidate
    parameters: int | None
    megabytes: float
    sample_rate: int
    checkpoint: Path | None
    device: str
    precision: str
    copies: dict[Clip, Copy]


class Evaluation:
    def __init__(self, draft: Draft | None, threads: int) -> None:
        self.scores = installed_scores()
        self.clips: dict[Clip, int] = {}  # with the number of each
        self.originals: dict[Clip, Version] = {}  # if there is a page
        self.trials: list[Trial] = []
        self.failures: list[Failed] = []
        self._rates: dict[Candidate, int] = {}
        self._draft, self._threads = draft, min(threads, _MAX_SCORING_THREADS)

    @property
    def sources(self) -> list[Path]:
        """The recordings that could be read."""
        return list(dict.fromkeys(clip.source for clip in self.clips))

    def band(self, clip: Clip) -> Band:
        return Band.common_to([clip.sample_rate, *self._rates.values()])

    def note(self, event: Event) -> None:
        if isinstance(event, Failed):
            self.failures.append(event)

    def admit(self, candidates: Sequence[Candidate], report: Report) -> list[Candidate]:
        """A model that was named must be usable. One bad checkpoint of a run does not stop the rest."""
        for candidate in candidates:
            try:
                self._rates[candidate] = candidate.sample_rate
            except VocoderError as error:
                if not candidate.run:
                    raise
                report(Failed(Path(candidate.name), error.with_flags))
        return list(self._rates)

    def survey(self, sources: Sequence[Path], report: Report) -> None:
        """Reads every recording once, so that a bad one is reported once, and before any model loads."""
        numbered = 0
        for source in sources:
            with reporting_failure(report, source):
                found = {}
                for clip, samples in read_clips(source):
                    found[clip] = numbered = numbered + 1
                    if self._draft:
                        original = self._draft.add((numbered, 0), ORIGINAL, samples, clip.sample_rate)
                        self.originals[clip] = original
                self.clips |= found
            report(Advanced(source))

    def run(self, candidate: Candidate, start: Callable[[Candidate], Vocoder], report: Report) -> None:
        try:
            parameters, megabytes = candidate.count_parameters(), candidate.megabytes
            model = start(candidate)
        except VocoderError as error:
            report(Failed(Path(candidate.name), error.with_flags))
            return
        with model, quiet_packages(), ThreadPoolExecutor(self._threads, "vocoder-score") as pool:
            report(Started.of(model))
            copies: dict[Clip, Copy] = {}
            parts = Counter(clip.source for clip in self.clips)
            # Scoring waits for a group's decoding and the next for the scoring, or the timing would suffer.
            for group in grouped(self._read(report), lambda _: 1, 2 * self._threads):
                decoded: list[tuple[Clip, Floats, Floats, float]] = []
                for clip, real in group:
                    name = f"{clip.source}{clip.span}, through {candidate.name}"
                    with reporting_failure(report, clip.source), blaming(name):
                        if not (copies or decoded):  # a first decode also allocates memory
                            resynthesise(model, real, clip.sample_rate)
                        decoded.append((clip, real, *resynthesise(model, real, clip.sample_rate)))
                    report(Advanced(clip.source, 1 / parts[clip.source]))
                copies.update(pool.map(lambda each: self._score(candidate, *each), decoded))
            report(Started.of(model))  # in case it had to leave the GPU
            facts = model.sample_rate, model.checkpoint, model.device, model.precision
            self.trials.append(Trial(candidate, parameters, megabytes, *facts, copies))

    def _read(self, report: Report) -> Iterator[tuple[Clip, Floats]]:
        for source in self.sources:
            with reporting_failure(report, source):
                for clip, samples in read_clips(source):
                    if clip not in self.clips:
                        raise VocoderError(f"{source}: it changed while it was scored. Run this again.")
                    yield clip, samples

    def _score(
        self, candidate: Candidate, clip: Clip, real: Floats, made: Floats, seconds: float
    ) -> tuple[Clip, Copy]:
        rate, version = self._rates[candidate], None
        scores = measure(self.scores, real, clip.sample_rate, made, rate, self.band(clip))
        if self._draft:
            place = self.clips[clip], len(self.trials) + 1
            version = self._draft.add(place, candidate.name, made, rate, self.originals[clip].top)
        return clip, Copy(scores, seconds, version)


def resynthesise(model: Vocoder, samples: Floats, sample_rate: int) -> tuple[Floats, float]:
    """What `resynth` makes of [samples], at the model's rate, and the seconds that the decoding took."""
    scale = model.sample_rate / sample_rate
    mel = model.mel(np.pad(samples, (0, int(TAIL_FRAMES * model.recipe.hop / scale))), sample_rate)
    began = time.perf_counter()
    audio = model.decode(mel, layout="bands-first", mel_scale="as-is")
    seconds = time.perf_counter() - began
    # A run that has diverged can be loud enough to overflow a score.
    mono = np.atleast_2d(audio).clip(-MAX_PEAK, MAX_PEAK).mean(axis=0)
    return mono[lead_in(model) :][: max(1, round(len(samples) * scale))], seconds
