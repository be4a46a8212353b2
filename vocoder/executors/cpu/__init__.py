"""The NumPy executor: the fallback, and the reference for every GPU kernel."""
