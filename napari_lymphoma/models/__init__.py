"""Vectors -> probabilities: the ensemble, calibration and the model file."""
