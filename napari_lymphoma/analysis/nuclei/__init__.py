"""How many nuclei there are, how large, and how positive."""
