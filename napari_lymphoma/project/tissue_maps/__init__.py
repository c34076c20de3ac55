"""A project's tissue maps: each has its own classes, strokes and results."""
