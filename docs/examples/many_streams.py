"""Serves many live streams from one model with asyncio. Pushes that wait together share a pass."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import soundfile

from vocoder import Vocoder

CALLERS, PUSH = 8, 16


async def serve(model: Vocoder, mel: np.ndarray) -> np.ndarray:
    stream, parts = model.stream(lookahead_ms=200), []
    for start in range(0, mel.shape[1], PUSH):  # a real server awaits these from its acoustic model
        parts.append(await asyncio.to_thread(stream.push, mel[:, start : start + PUSH]))
    return np.concatenate([*parts, await asyncio.to_thread(stream.flush)])


async def main() -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(CALLERS))  # a thread for each push
    with Vocoder.load("starter") as model:
        mel = model.takes.example(160)  # made-up speech
        clips = await asyncio.gather(*(serve(model, mel[:, caller:]) for caller in range(CALLERS)))
        soundfile.write("streams.wav", np.concatenate(clips), model.sample_rate)


asyncio.run(main())
