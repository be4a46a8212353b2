"""Mel recipes, extraction from audio, and checks on the mels that users pass."""
