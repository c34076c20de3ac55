"""Slide + Slide -> Alignment: the same place on neighbouring sections."""
