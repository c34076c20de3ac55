"""The Cases dock: projects, the list of their slides, and analysing them all."""
