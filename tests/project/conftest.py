import numpy as np
import pytest
from helpers import write_tiff

import napari_lymphoma as nl


@pytest.fixture
def project(tmp_path):
    return nl.open_project(tmp_path / "work/study", create=True)


@pytest.fixture
def make(tmp_path):
    """Writes a small slide under `work`. All have one size, and each seed has content of its own."""

    def write(name, seed=0):
        path = tmp_path / "work" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return write_tiff(path, np.random.default_rng(seed).integers(0, 255, (64, 64, 3), np.uint8))

    return write
