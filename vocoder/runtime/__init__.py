"""Chooses a device and a precision for a model, and keeps its output right when they fail."""
