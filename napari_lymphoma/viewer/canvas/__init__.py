"""What every feature needs of napari: layers, coordinates, the camera and keys."""
