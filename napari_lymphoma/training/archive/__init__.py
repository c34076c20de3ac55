"""Learning from an archive: whole slides, with a diagnosis for each case."""
