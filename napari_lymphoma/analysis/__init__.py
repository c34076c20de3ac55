"""Slide + Model -> TileMap, and ways to look into one."""
