"""Slide + TissueModel -> TissueMap: where each class is, as regions and areas."""
