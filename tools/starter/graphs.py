"""CUDA graphs and streams: a step is a thousand small kernels, so launching them is most of its cost."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

import torch

Result = TypeVar("Result")


@cache
def side_stream(index: int) -> torch.cuda.Stream:
    return torch.cuda.Stream()


def concurrently(jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """Run independent jobs on a stream each. The caller keeps their inputs alive until this returns."""
    main = torch.cuda.current_stream()
    results = []
    for index, job in enumerate(jobs):
        side_stream(index).wait_stream(main)
        with torch.cuda.stream(side_stream(index)):
            results.append(job())
    for index in range(len(jobs)):
        main.wait_stream(side_stream(index))
    return results


def capture(step: Callable[[], None]) -> Callable[[], None]:
    """Run `step` twice, to compile and allocate what it needs, and return a function that replays it."""
    stream = side_stream(-1)
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
        step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return graph.replay
