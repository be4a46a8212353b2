"""Times `accelerate` beside the module that it replaces, from a CUDA tensor to a CUDA tensor.

python -m benchmarks.drop_in [--frames 256 2048] [-m bigvgan piper]
"""

import argparse
import copy
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace

import torch
from matcha.hifigan.models import Generator

from benchmarks.peer_modes import PRECISIONS, WARM_RUNS, captured, switch
from tools import upstream
from vocoder import accelerate
from vocoder.architectures.families import read_architecture
from vocoder.architectures.seeded import SeededWeights
from vocoder.common.arrays import snr
from vocoder.diagnostics.timing import measure, once
from vocoder.loading import catalog

BIGVGAN = "bigvgan_v2_24khz_100band_256x"


def bigvgan() -> torch.nn.Module:
    config = catalog.published()[BIGVGAN].config
    read_architecture(config, BIGVGAN).build(weights := SeededWeights())
    return upstream.build(config, BIGVGAN, weights.made, cuda_kernel=True).body


def piper() -> torch.nn.Module:
    """The decoder of Piper's medium voices is HiFi-GAN V3 on 192 latent channels, with no final bias."""
    config = catalog.published()["hifigan_v3"].config | {"inter_channels": 192}
    read_architecture(config, "piper").build(weights := SeededWeights())
    model = Generator(SimpleNamespace(**config))
    model.remove_weight_norm()
    model.conv_pre, model.conv_post.bias = torch.nn.Conv1d(192, 256, 7, padding=3), None
    model.load_state_dict({name: torch.from_numpy(x) for name, x in weights.made.items()})
    return model.eval()


def in_cuda_graphs(
    model: torch.nn.Module, x: torch.Tensor
) -> Iterator[tuple[str, Callable[[], torch.Tensor]]]:
    for precision in ("TF32", "fp16"):
        dtype, *tf32 = PRECISIONS[precision]
        switch(*tf32, search=True)
        run = partial(copy.deepcopy(model).to(dtype), x.to(dtype))
        for _ in range(WARM_RUNS):
            run()
        yield f"upstream, {precision}, CUDA graph", captured(run)


def milliseconds(call: Callable[[], object]) -> float:
    return 1e3 * measure(lambda: (call(), torch.cuda.synchronize()), 0.5).median


@torch.inference_mode()
def compare(name: str, model: torch.nn.Module, lengths: list[int]) -> None:
    first, later = (once(partial(accelerate, model)) for _ in range(2))
    fast = accelerate(model)
    print(f"{name}: accelerate takes {first:.2f} s, and later {later:.2f} s. {fast.vocoder}")
    for frames in lengths:
        x = torch.from_numpy(fast.vocoder.takes.example(frames, (1,))).cuda()
        switch(tf32_convs=False, tf32_products=False, search=False)
        expected, ours = model(x).cpu().numpy(), milliseconds(partial(fast, x))
        print(f"  {frames} frames: vocoder {ours:.3f} ms, {snr(expected, fast(x).cpu().numpy()):.0f} dB")
        for mode, call in in_cuda_graphs(model, x):
            theirs, accuracy = milliseconds(call), snr(expected, call().float().cpu().numpy())
            print(f"    {mode}: {theirs:.3f} ms, {accuracy:.0f} dB, ratio {theirs / ours:.2f}", flush=True)


if __name__ == "__main__":
    models = {"piper": piper, "bigvgan": bigvgan}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-m", "--models", nargs="+", choices=models, default=list(models))
    parser.add_argument("--frames", nargs="+", type=int, default=[256, 2048])
    options = parser.parse_args()
    for name in options.models:
        compare(name, models[name]().cuda(), options.frames)
