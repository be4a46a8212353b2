"""Scores models by how closely they resynthesise recordings."""
