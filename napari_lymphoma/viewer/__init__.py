"""napari and Qt. `state/` holds what is open and what is running; the docks only show it."""
