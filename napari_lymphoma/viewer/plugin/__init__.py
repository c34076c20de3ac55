"""What napari.yaml names, and the one place where the features are put together."""
