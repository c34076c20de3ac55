"""What is open and what is running. Needs a Qt event loop, but no window."""
