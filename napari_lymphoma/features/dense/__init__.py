"""A vector for every 16 µm of a slide, for tissue maps."""
