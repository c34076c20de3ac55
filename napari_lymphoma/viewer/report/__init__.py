"""Reports of a case, and figures of the view."""
