"""Case and evaluation reports, figures, and the folder that holds a result."""
