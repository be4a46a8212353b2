"""The decoder graph: primitive ops, fusion rules, context and memory planning. Knows no executor."""
