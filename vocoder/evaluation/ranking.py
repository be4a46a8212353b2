"""Each model's means, and whether it differs from the best by more than the clips' spread explains."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from vocoder.evaluation.recordings import Clip
from vocoder.evaluation.run import Trial
from vocoder.evaluation.scores import RANKING, SCORES

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Difference:
    """From the best model, clip by clip. Pairing takes out what makes a clip hard for every model."""

    mean: float
    margin: float | None  # half of the confidence interval. None for one clip, which has no spread

    @classmethod
    def of(cls, differences: Sequence[float]) -> "Difference":
        from scipy.special import stdtrit

        if (count := len(differences)) < 2:
            return cls(differences[0], None)
        quantile = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2))
        return cls(fmean(differences), quantile * stdev(differences) / math.sqrt(count))

    @property
    def beyond_spread(self) -> bool:
        return self.margin is not None and abs(self.mean) > self.margin


@dataclass(frozen=True)
class Standing:
    trial: Trial
    means: dict[str, float | None]
    differences: dict[str, Difference]  # none for the best model itself

    @property
    def name(self) -> str:
        return self.trial.candidate.name

    @property
    def times_real_time(self) -> float:
        copies = self.trial.copies
        return sum(clip.seconds for clip in copies) / sum(copy.decode_seconds for copy in copies.values())


def rank(trials: Sequence[Trial]) -> list[Standing]:
    """Best first. A model that failed on some clips follows those that did not, whatever its mean."""
    ranked = sorted(
        (trial for trial in trials if trial.copies),
        key=lambda trial: (-len(trial.copies), fmean(scored(trial, RANKING.key).values())),
    )
    return [_standing(trial, ranked[0]) for trial in ranked]


def scored(trial: Trial, key: str) -> dict[Clip, float]:
    """The clips for which this score is defined."""
    return {clip: value for clip, copy in trial.copies.items() if (value := copy.scores[key]) is not None}


def _standing(trial: Trial, best: Trial) -> Standing:
    standing = Standing(trial, {}, {})
    for key in (score.key for score in SCORES):
        ours, theirs = scored(trial, key), scored(best, key)
        standing.means[key] = fmean(ours.values()) if ours else None
        if trial is not best and (paired := [ours[clip] - theirs[clip] for clip in ours if clip in theirs]):
            standing.differences[key] = Difference.of(paired)
    return standing
