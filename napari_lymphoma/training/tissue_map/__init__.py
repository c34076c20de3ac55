"""Strokes -> a tissue map, and its score."""
