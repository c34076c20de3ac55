"""Learning a diagnosis from the project's archive."""
