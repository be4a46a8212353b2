"""What the jobs that write audio have in common. A job is plain data, so it can be sent to a worker."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from vocoder.formats.audio_file import audio_fingerprint, check_output
from vocoder.jobs.fingerprints import is_done
from vocoder.jobs.lazy_model import LazyModel
from vocoder.jobs.naming import PIPE, Task
from vocoder.jobs.pipeline import Pipeline, reporting_failure
from vocoder.jobs.recording import AudioOptions, Recording
from vocoder.jobs.report import Advanced, Report, Skipped


@dataclass(frozen=True)
class AudioJob(ABC):
    options: AudioOptions

    @abstractmethod
    def recordings(self, task: Task, model: LazyModel) -> list[Recording]:
        """The outputs of one input. Their blocks have not been read yet."""

    def count_outputs(self, model: LazyModel, source: Path) -> int:
        return 1

    def run(self, model: LazyModel, tasks: Sequence[Task], report: Report) -> None:
        Pipeline(model, self.options, report).run(self._unfinished(model, tasks, report))

    def is_done(self, recording: Recording) -> bool:
        """Refuses a recording that could not be written."""
        if recording.target != PIPE:
            check_output(recording.target, recording.form)
        return is_done(recording.target, recording.fingerprint, audio_fingerprint, self.options.overwrite)

    def _unfinished(self, model: LazyModel, tasks: Sequence[Task], report: Report) -> Iterator[Recording]:
        for task in tasks:
            with reporting_failure(report, 1):
                for recording in self.recordings(task, model):
                    with reporting_failure(report, recording.share):
                        if self.is_done(recording):
                            report(Skipped(recording.target))
                            report(Advanced(recording.share))
                        else:
                            yield recording
