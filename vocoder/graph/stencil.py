"""How an op's output rows depend on its input rows."""

from dataclasses import dataclass
from typing import Literal

Edge = Literal["zero", "repeat", "reflect"]


@dataclass(frozen=True)
class Stencil:
    """The rows that a convolution or filter reads and writes, in polyphase form.

    Step m reads input rows `m * down - left + tap * dilation` and writes output rows
    `m * up - trim + phase`. Rows outside the clip follow `edge`. The default is pointwise.
    """

    taps: int = 1
    dilation: int = 1
    left: int = 0
    up: int = 1
    down: int = 1
    trim: int = 0
    grow: int = 0  # output rows beyond input rows * up / down
    edge: Edge = "zero"
    whole_clip: bool = False  # every output row reads every input row
    period: int = 1  # the op counts input rows from the clip's start in segments of this many

    @classmethod
    def centred(cls, taps: int, dilation: int = 1, edge: Edge = "zero") -> "Stencil":
        return cls(taps, dilation, left=taps // 2 * dilation, edge=edge)

    @classmethod
    def causal(cls, taps: int, dilation: int = 1, edge: Edge = "zero") -> "Stencil":
        return cls(taps, dilation, left=(taps - 1) * dilation, edge=edge)

    @classmethod
    def segments(cls, size: int) -> "Stencil":
        """Each row reads the segment that it lies in, which may reach this far to either side."""
        return cls(2 * size - 1, left=size - 1, period=size)

    @property
    def span(self) -> int:
        """Input rows from a step's first tap to its last."""
        return (self.taps - 1) * self.dilation + 1

    def steps(self, rows: range) -> range:
        """The steps that write these output rows."""
        return range((rows.start + self.trim) // self.up, (rows.stop - 1 + self.trim) // self.up + 1)

    def source(self, rows: range) -> range:
        """The input rows that these output rows read."""
        steps = self.steps(rows)
        return range(
            steps.start * self.down - self.left, (steps.stop - 1) * self.down - self.left + self.span
        )

    def settled(self, input_rows: int) -> int:
        """How many output rows read nothing beyond the first `input_rows`."""
        return ((input_rows + self.left - self.span) // self.down + 1) * self.up - self.trim


POINTWISE = Stencil()
WHOLE_CLIP = Stencil(whole_clip=True)
