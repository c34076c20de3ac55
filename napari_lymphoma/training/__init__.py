"""Labelled tiles + Recipe -> Model and its score."""
