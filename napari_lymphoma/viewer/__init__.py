"""napari and Qt. `state/` holds the data, a folder for each feature acts on it, and `plugin/` joins them."""
