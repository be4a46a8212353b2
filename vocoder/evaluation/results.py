"""A finished evaluation as a table with notes, as JSON, as CSV and as the contents of the page."""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from vocoder.evaluation.ranking import CONFIDENCE, Standing, rank, scored
from vocoder.evaluation.recordings import Clip
from vocoder.evaluation.run import Copy, Evaluation
from vocoder.evaluation.scores import RANKING, SCORES, Score
from vocoder.listening import folder

CSV = "scores.csv"


class Results:
    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation, self._scores = evaluation, evaluation.scores
        self.standings = rank(evaluation.trials)

    def title(self) -> str:
        clips = self._evaluation.clips
        seconds = sum(clip.seconds for clip in clips)
        models = _counted(len(self.standings), "model")
        return f"{models} on {_counted(len(clips), 'clip')}, {seconds:,.1f} s of audio"

    def table(self) -> list[list[str]]:
        rows = [["Model", *(score.label for score in self._scores), "Speed", "Weights"]]
        for each in self.standings:
            marked = {key for key, difference in each.differences.items() if difference.beyond_spread}
            means = [
                score.show(each.means[score.key]) + "*" * (score.key in marked) for score in self._scores
            ]
            speed, weights = each.times_real_time, each.trial.parameters
            size = f"{weights / 1e6:.3g}M" if weights else f"{each.trial.megabytes:.0f} MB"
            rows.append([each.name, *means, f"{speed:.{int(speed < 100)}f}x", size])
        return rows

    def notes(self) -> list[str]:
        return [*self._verdict(), self._band(), self._legend(), *self._gaps()] if self.standings else []

    def json(self) -> dict[str, Any]:
        models = [
            self._model_figures(each) | {"clips": list(self._clip_figures(each))} for each in self.standings
        ]
        failures = [{"input": each.source, "error": each.message} for each in self._evaluation.failures]
        return {"models": models, "notes": self.notes(), "failed": failures}

    def csv(self) -> bytes:
        """A row for each model and clip. The model's own figures are repeated in each of its rows."""
        rows = []
        for each in self.standings:
            model = {f"model_{key}": value for key, value in self._model_figures(each).items()}
            rows += [{"model": model["model_name"]} | clip | model for clip in self._clip_figures(each)]
        text, columns = io.StringIO(), [key for key in rows[0] if key != "model_name"]
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([columns, *([_inert(row[key]) for key in columns] for row in rows)])
        return text.getvalue().encode(errors="backslashreplace")

    def page(self) -> folder.Contents:
        failures = self._evaluation.failures
        problems = [f"{_counted(len(failures), 'error')}. The first: {each.message}" for each in failures[:1]]
        names = _shortened(self._evaluation.sources)
        clips = [self._page_clip(clip, names[clip.source]) for clip in self._evaluation.clips]
        charts = [chart for score in self._scores if (chart := self._chart(score)).lines]
        return folder.Contents(self.title(), self.table(), self.notes() + problems, clips, charts)

    def _verdict(self) -> Iterator[str]:
        if len(self.standings) < 2:
            return
        best, second = self.standings[:2]
        gap = second.differences.get(RANKING.key)
        if gap is None or gap.margin is None:
            yield "One clip has no spread, so no difference can be told from chance. Give more recordings."
            return
        where = "beyond" if gap.beyond_spread else "within"
        yield (
            f"{second.name} differs from {best.name} by {gap.mean:+.3g} +/- {gap.margin:.2g} in log-mel, "
            f"which is {where} the spread of the clips."
        )
        yield f"A * marks a difference from the first row that is beyond that spread ({CONFIDENCE:.0%})."

    def _band(self) -> str:
        low, *higher = sorted({self._evaluation.band(clip).hz for clip in self._evaluation.clips})
        band = f"0 to {low:.0f} Hz"
        if higher:
            band = f"0 to between {low:.0f} and {higher[-1]:.0f} Hz, as each recording's rate allows"
        rates = sorted({each.trial.sample_rate for each in self.standings})
        if len(rates) == 1:
            return f"Scored on {band}."
        listed = ", ".join(map(str, rates))
        return f"The models' rates differ ({listed} Hz), so all are scored on a common band: {band}."

    def _legend(self) -> str:
        higher = " and ".join(score.label for score in self._scores if score.higher_is_better)
        directions = "Lower distances are better" + (f", and higher {higher}" if higher else "")
        devices = dict.fromkeys(f"{each.trial.device} in {each.trial.precision}" for each in self.standings)
        return f"{directions}. Speed is against real time, on {' and '.join(devices)}."

    def _gaps(self) -> Iterator[str]:
        if absent := [score.label for score in SCORES if score not in self._scores]:
            yield f"For {' and '.join(absent)}, install vocoder with its `scores` extra."
        for each in self.standings:
            if lost := len(self._evaluation.clips) - len(each.trial.copies):
                yield f"{each.name} failed on {_counted(lost, 'clip')}, which its means leave out."
        for score in self._scores:
            trials = (each.trial for each in self.standings)
            undefined = {clip for trial in trials for clip in trial.copies.keys() - scored(trial, score.key)}
            if undefined:
                yield f"{score.label} leaves out {_counted(len(undefined), 'clip')} with too little speech."

    def _model_figures(self, standing: Standing) -> dict[str, Any]:
        trial = standing.trial
        figures: dict[str, Any] = {"name": standing.name, **standing.means}
        figures["times_real_time"] = standing.times_real_time
        facts = ("parameters", "megabytes", "sample_rate", "checkpoint", "device", "precision")
        figures |= {name: getattr(trial, name) for name in facts}
        figures |= {"run": trial.candidate.run, "step": trial.candidate.step}
        for key in standing.means:
            gap = standing.differences.get(key)
            figures[f"{key}_difference"] = gap and gap.mean
            figures[f"{key}_margin"] = gap and gap.margin
            figures[f"{key}_beyond_spread"] = gap and gap.beyond_spread
        return figures

    def _clip_figures(self, standing: Standing) -> Iterator[dict[str, Any]]:
        for clip, copy in standing.trial.copies.items():
            place = {"file": clip.source, "start": clip.start, "seconds": clip.seconds}
            yield {
                **place,
                "band_hz": self._evaluation.band(clip).hz,
                **copy.scores,
                "decode_seconds": copy.decode_seconds,
            }

    def _page_clip(self, clip: Clip, file: str) -> folder.Clip:
        copies = [each.trial.copies[clip] for each in self.standings if clip in each.trial.copies]
        return folder.Clip(
            file + clip.span, clip.seconds, [self._evaluation.originals[clip], *map(self._version, copies)]
        )

    def _version(self, copy: Copy) -> folder.Version:
        assert copy.version
        caption = ", ".join(f"{score.label} {score.show(copy.scores[score.key])}" for score in self._scores)
        return replace(copy.version, caption=caption, distance=copy.scores[RANKING.key])

    def _chart(self, score: Score) -> folder.Chart:
        lines: dict[str, list[tuple[int, float, str]]] = {}
        for each in self.standings:
            run, step, mean = each.trial.candidate.run, each.trial.candidate.step, each.means[score.key]
            if run and step is not None and mean is not None:
                lines.setdefault(run, []).append((step, mean, each.name))
        title = f"{score.label} ({'higher' if score.higher_is_better else 'lower'} is better)"
        return folder.Chart(title, {run: sorted(points) for run, points in lines.items()})


def _shortened(files: list[Path]) -> dict[Path, str]:
    """Without the folders that all have in common."""
    levels = zip(*(file.parent.parts for file in files), strict=False)
    common = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return {file: str(Path(*file.parts[common:])) for file in files}


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _inert(cell: object) -> object:
    """A spreadsheet runs text that begins like a formula, even in quotes, unless an apostrophe leads."""
    if cell is None or isinstance(cell, int | float):
        return cell
    text = str(cell)
    return f"'{text}" if text[:1].isspace() or text.startswith(("=", "+", "-", "@")) else text
