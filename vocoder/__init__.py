"""Mel spectrograms to audio."""
