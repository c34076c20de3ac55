"""Cases, slides, labels, models and results on disk."""
