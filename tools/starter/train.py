"""Train the starter model on an NVIDIA GPU for a fixed time. Run the same command again to resume."""

import argparse
import json
import math
import time
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import torch
from corpus import Corpus
from graphs import capture
from trainer import Trainer

CONFIG = Path(__file__).parents[2] / "models/starter/config.json"
WARM_UP_STEPS = 300
STEPS_PER_CHECK = 20
SECONDS_PER_SAVE = 30
# Shares of the training time.
DECAY_FROM = 0.2
ADVERSARIAL_FROM = 0.45


@dataclass
class Progress:
    steps: int = 0
    seconds: float = 0


def schedule(steps: int, share: float) -> float:
    return min((steps + STEPS_PER_CHECK) / WARM_UP_STEPS, 1, 0.01 + (1 - share) / (1 - DECAY_FROM))


def save(trainer: Trainer, progress: Progress, folder: Path) -> None:
    trainer.save(folder)
    (folder / "progress.json").write_text(json.dumps(asdict(progress)))
    print(
        f"step {progress.steps}, {progress.seconds:.0f} s: spectral loss {trainer.spectral_loss:.3f}, "
        f"discriminator loss {trainer.discriminator_loss:.3f}",
        flush=True,
    )


def train(trainer: Trainer, progress: Progress, seconds: float, folder: Path) -> None:
    # Both are captured first, while the schedule is zero, so that a fault in either shows at once.
    plain_step, adversarial_step = (capture(partial(trainer.step, flag)) for flag in (False, True))
    start = time.monotonic() - progress.seconds
    saved_at, best = progress.seconds, math.inf
    while (share := progress.seconds / seconds) < 1:
        trainer.schedule.fill_(schedule(progress.steps, share))
        step = plain_step if share < ADVERSARIAL_FROM else adversarial_step
        for _ in range(STEPS_PER_CHECK):
            step()
        loss = trainer.spectral_loss.item()
        if not loss < 2 * best:
            raise SystemExit(f"the loss jumped to {loss:.2f} at step {progress.steps}; the last save is kept")
        progress.steps += STEPS_PER_CHECK
        progress.seconds = time.monotonic() - start
        if progress.seconds > saved_at + SECONDS_PER_SAVE:
            saved_at, best = progress.seconds, min(best, loss)
            save(trainer, progress, folder)
    save(trainer, progress, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the train/ folder that prepare.py wrote")
    parser.add_argument("run", type=Path, help="receives model.safetensors and the state to resume from")
    parser.add_argument("--seconds", type=float, default=530, help="training time, earlier runs included")
    parser.add_argument("--config", type=Path, default=CONFIG)
    args = parser.parse_args()

    record = args.run / "progress.json"
    progress = Progress(**json.loads(record.read_text())) if record.exists() else Progress()
    torch.manual_seed(progress.steps)
    torch.backends.cudnn.benchmark = True
    trainer = Trainer(json.loads(args.config.read_text()), Corpus(args.data, torch.device("cuda")))
    if record.exists():
        trainer.load(args.run)
    args.run.mkdir(parents=True, exist_ok=True)
    train(trainer, progress, args.seconds, args.run)


if __name__ == "__main__":
    main()
