import pytest

from vocoder.diagnostics.kernel_cases import values, weight
from vocoder.graph import layers
from vocoder.graph.node import Graph, graph_input
from vocoder.graph.rules import fuse


@pytest.fixture
def rehearsal(vulkan_device):
    from vocoder.executors.vulkan import rehearsal

    return rehearsal


def test_a_shader_is_rehearsed_once_in_the_last_long_stage(gpu, on_gpu, rehearsal, monkeypatch):
    from vocoder.executors.vulkan.program import Program

    def record(program, commands, node, dispatch, *others, real=Program.record):
        recorded.append((node.name, bool(dispatch.rows)))
        real(program, commands, node, dispatch, *others)

    x, recorded = graph_input(8), []
    for name, taps in zip("abcde", (1, 7, 3, 7, 5), strict=True):
        x = layers.conv(x, weight(8, 8, taps)).named(name)
    monkeypatch.setattr(rehearsal, "LONG_FLOPS_PER_CORE", 2 * 8 * 8 * 6 * 16 / gpu.capabilities.cores)
    monkeypatch.setattr(Program, "record", record)
    with on_gpu(Graph(x), gpu) as executor:
        executor.run_clip(values(8, 16))
    assert "".join(name if real else name.upper() for name, real in recorded[1:-1]) == "aCbcEde"


@pytest.mark.parametrize("name", ["snac", "hifigan, block 2"])
def test_a_rehearsal_writes_nothing(gpu, on_gpu, define, rehearsal, monkeypatch, name):
    from vocoder.executors.vulkan import inspection, workspace

    def rehearse_alone(stages, cores):
        rehearsal.add_rehearsals(stages, 0)
        for stage in stages:
            stage[:] = [(node, dispatch) for node, dispatch in stage if not dispatch.rows]
        assert sum(map(len, stages)) > 3

    def memory():
        own = executor.workspace_for([])
        return inspection._download(gpu, own.arena, range(own.arena.size)), own.lanes[0]._outputs.copy()

    definition = define(name)
    with on_gpu(fuse(definition.graph)[0], gpu, "fp16") as executor:
        piece = executor.whole(definition.architecture.takes.example_features(16))
        executor.run([piece])
        before = memory()
        monkeypatch.setattr(workspace, "add_rehearsals", rehearse_alone)
        inspection._run(executor, piece, executor.program.levels, workspace.Shape(16, 16, 1))
        assert all(a.tobytes() == b.tobytes() for a, b in zip(before, memory(), strict=True))
