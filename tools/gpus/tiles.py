"""Notes the tiles that the fake GPUs choose, and executes them on lavapipe against the CPU."""

import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from unittest.mock import patch

from gpus.debian import HOME

from vocoder.diagnostics import kernel_cases
from vocoder.diagnostics.kernel_checks import Variant, check_kernel
from vocoder.executors.vulkan.capabilities import Capabilities
from vocoder.executors.vulkan.gpu import Gpu, list_devices
from vocoder.executors.vulkan.kernels import fusions, tiling
from vocoder.executors.vulkan.kernels.tiles import Layer, MatrixTile, Tile, Unit
from vocoder.graph import layers
from vocoder.graph.node import Node

NOTES = HOME / "tiles"
CHOOSERS = ("matrix_tiles", "unit_tiles", "plain_tiles")
Choice = tuple[Tile, Layer | Unit]


@contextmanager
def noting(device: str) -> Iterator[None]:
    chosen: set[Choice] = set()

    def choose(real: Callable[..., Iterator[Tile]], layer: Layer | Unit, *others: object) -> Iterator[Tile]:
        for tile in real(layer, *others):
            chosen.add((tile, layer))
            yield tile

    with ExitStack() as stack:
        for name in CHOOSERS:
            stack.enter_context(patch.object(tiling, name, partial(choose, getattr(tiling, name))))
        yield
    NOTES.mkdir(exist_ok=True)
    (NOTES / device).write_bytes(pickle.dumps(chosen))


def distinct(devices: tuple[str, ...], own: Capabilities) -> list[Choice]:
    """Each tile once for each type of input, with the smallest layer that chose it.

    Matrix tiles get lavapipe's fragments and no hint to unroll, or each would take minutes to compile.
    """
    noted = {choice for device in devices for choice in pickle.loads((NOTES / device).read_bytes())}
    found: dict[object, Choice] = {}
    for tile, layer in sorted(noted, key=lambda choice: (tuple(choice[1]), repr(choice[0]))):
        if isinstance(tile, MatrixTile):
            tile = replace(tile, matrices=own.matrices, unroll=False)
        kind = layer.halves if isinstance(layer, Layer) else (layer.depthwise, layer.second_taps > 1)
        found.setdefault((tile, kind), (tile, layer))
    return list(found.values())


def _case(tile: Tile, layer: Layer | Unit) -> kernel_cases.Case:
    """It ends inside a tile, in positions and in columns."""
    frames = tile.positions + 5
    if isinstance(layer, Layer):
        inputs = min(layer.inputs, 16 * tile.block + 8) - 3
        weight = kernel_cases.weight(tile.columns + 3, inputs, layer.taps)
        build: Callable[[Node], Node] = partial(
            layers.strided_conv, weight=weight, stride=1, padding=layer.taps // 2
        )
        return kernel_cases.Case("convolution", inputs, frames, build)
    if layer.second_taps > 1:
        build = partial(kernel_cases.leaky_unit, taps=layer.taps, dilation=layer.spread)
    else:
        build = partial(kernel_cases.snake_unit, depthwise=layer.depthwise)
    return kernel_cases.Case("residual unit", tile.columns - 3, frames, build)


def execute(tile: Tile, layer: Layer | Unit, own: Capabilities) -> bool:
    matrices = own.matrices if isinstance(tile, MatrixTile) else None
    wide = Variant("split" if matrices else "fp32")
    variant = wide if isinstance(layer, Layer) and layer.halves == 2 else Variant("fp16")
    chooser = "unit_tiles" if isinstance(layer, Unit) else "matrix_tiles" if matrices else "plain_tiles"
    with (
        closing(Gpu(lambda _: (0, replace(own, matrices=matrices)))) as gpu,
        patch.object(tiling, chooser, return_value=[tile]) as choose,
        patch.object(fusions, "unit_pays", return_value=True),
    ):
        check = check_kernel(_case(tile, layer), variant, gpu)
    passed = check.passed and choose.called
    print(f"{'ok' if passed else 'FAILED'}: {variant}, NMSE {check.nmse:.0e}, {tile}", flush=True)
    return passed


def main(*devices: str) -> bool:
    own = list_devices()[0]
    results = [execute(tile, layer, own) for tile, layer in distinct(devices, own)]
    print(f"{sum(results)} of {len(results)} tiles agree with the CPU.")
    return all(results)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
