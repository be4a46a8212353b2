"""Turns input files into output files: one, a corpus, a pipe, or a corpus spread over a cluster."""
