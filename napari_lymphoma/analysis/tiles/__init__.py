"""Slide + Model -> a probability for each tile, and what follows from them."""
