"""Pick the training clips from LibriSpeech: the first utterance of each reader who is not held out."""

import argparse
from pathlib import Path

import numpy as np
import soundfile

# Two readers of scoring clips, and one who also reads in Hi-Fi TTS, the source of another.
SCORING_READERS = {"3436", "5703", "8051"}
# Settings were compared on these.
VALIDATION_READERS = {"19", "26", "27", "32", "39", "40", "60", "78"}
# Rounding to 13 bits shrinks the files by a quarter, and its noise stays 83 dB under the peak.
LEVELS = 2**12


def first_utterances(source: Path) -> dict[str, Path]:
    utterances: dict[str, Path] = {}
    for path in sorted(source.rglob("*.flac")):
        utterances.setdefault(path.name.split("-")[0], path)
    return utterances


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="LibriSpeech's train-clean-100 folder")
    parser.add_argument("output", type=Path, help="receives train/ and validation/")
    args = parser.parse_args()

    utterances = first_utterances(args.source)
    if not utterances:
        parser.error(f"no FLAC files under {args.source}")
    for reader, path in utterances.items():
        if reader in SCORING_READERS:
            continue
        audio, rate = soundfile.read(path)
        audio = np.round(audio * (0.95 * LEVELS / np.abs(audio).max())) / LEVELS
        folder = args.output / ("validation" if reader in VALIDATION_READERS else "train")
        folder.mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / path.name, (audio * 2**15).astype(np.int16), rate)


if __name__ == "__main__":
    main()
