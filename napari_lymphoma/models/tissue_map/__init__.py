"""The model of a tissue map: what it was taught, the classifier that is fitted to that, and its file."""
