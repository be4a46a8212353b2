"""The model families. Each turns a config and its weights into a graph, and knows no executor."""
