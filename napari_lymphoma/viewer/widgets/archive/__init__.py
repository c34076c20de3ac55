"""Adding an archive, which Cases, Retrain and a dropped folder all start."""
