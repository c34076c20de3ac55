"""The Analyse dock: the mask, the analysis, its map and its export."""
