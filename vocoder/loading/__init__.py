"""From a model's name to its files, its architecture and its graph."""
