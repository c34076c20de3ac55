"""Slides side by side: panes that move together, their alignment, and carrying outlines across."""
