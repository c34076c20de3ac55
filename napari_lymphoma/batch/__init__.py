"""Many slides: resuming, GPUs and Dask."""
