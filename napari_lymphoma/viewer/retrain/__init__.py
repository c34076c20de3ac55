"""The Retrain dock: labels, training and the list of models."""
