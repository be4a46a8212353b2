"""Reading and writing checkpoints, configs, mels and audio."""
