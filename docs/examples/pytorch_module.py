"""Swaps a PyTorch BigVGAN that has the bundled model's weights. Needs the bigvgan package."""

import json

import numpy as np
import soundfile
import torch
from bigvgan import AttrDict, BigVGAN
from safetensors.torch import load_file

from vocoder import accelerate
from vocoder.common.folders import MODELS

folder, device = MODELS / "starter", "cuda" if torch.cuda.is_available() else "cpu"
model = BigVGAN(AttrDict(json.loads((folder / "config.json").read_text())))
model.remove_weight_norm()
model.load_state_dict(load_file(folder / "model.safetensors"))

model = accelerate(model.eval().to(device))  # the swap

audio = model(torch.from_numpy(np.load(folder / "demo.npy"))[None].to(device))
soundfile.write("bigvgan.wav", audio[0, 0].cpu().numpy(), model.h.sampling_rate)
print(model.vocoder)
