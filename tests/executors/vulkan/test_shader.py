import shutil
from contextlib import closing

import numpy as np
import pytest

from tools import build_shaders
from vocoder.diagnostics.kernel_cases import CASES, values
from vocoder.executors.vulkan import shader
from vocoder.graph.node import Graph, graph_input
from vocoder.graph.rules import fuse


def test_the_spirv_is_not_stale():
    assert shader.sources_digest() == build_shaders.source_digest(), "run tools/build_shaders.py"


def test_constants_are_found_by_name():
    found = shader.Shader("conv_plain.portable", (("TAPS", 7), ("THREADS", 32), ("UNUSED", 1)))
    assert found.constants_by_id() == {10: 7, 0: 32}


@pytest.mark.matrices
def test_optimised_and_unoptimised_matrix_modules_agree(open_gpu, tmp_path, monkeypatch, lacking, on_gpu):
    if not shutil.which("glslang"):
        lacking("glslang is not installed")
    case = [case for case in CASES if case.name == "convolution"][-1]
    graph, _ = fuse(Graph(case.build(graph_input(case.channels, fp32=False))))

    def run(precision):
        with closing(open_gpu()) as gpu, on_gpu(graph, gpu, precision) as executor:
            return executor.run_clip(values(case.channels, case.frames))

    optimised = [run("fp16"), run("split")]
    build_shaders.build(tmp_path, optimise=False)
    plain = (tmp_path / "conv_matrix.matrix.spv").read_bytes()
    assert plain != shader._read("conv_matrix.matrix")
    monkeypatch.setattr(shader, "_read", lambda module: (tmp_path / f"{module}.spv").read_bytes())
    assert np.array_equal(optimised, [run("fp16"), run("split")])
