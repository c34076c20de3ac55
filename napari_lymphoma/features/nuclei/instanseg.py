"""InstanSeg (Goldsborough et al. 2024) as a detector, for those who have installed it."""

import os
import threading
import zipfile
from importlib.util import find_spec

import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import cache_folder
from napari_lymphoma.features.devices import choose_device
from napari_lymphoma.features.nuclei.stars import Stars, traced

MODEL = "brightfield_nuclei"
FOLDER = "INSTANSEG_BIOIMAGEIO_PATH"
NOT_INSTALLED = "InstanSeg needs the `instanseg` extra of napari-lymphoma."
LEAST_RANGE = 64
"""Grey levels. InstanSeg stretches each picture's contrast, which on glass would stretch noise."""


def is_installed() -> bool:
    return find_spec("instanseg") is not None


class InstanSegDetector:
    def __init__(self, device: str) -> None:
        if not is_installed():
            raise LymphomaError(NOT_INSTALLED)
        from instanseg import InstanSeg

        self._device = choose_device(device)
        # Its own default is inside its installation, which may be read-only.
        os.environ.setdefault(FOLDER, str(cache_folder() / "instanseg"))
        try:
            self._model = InstanSeg(MODEL, self._device, "skimage.io", verbosity=0)
        except (OSError, RuntimeError, zipfile.BadZipFile) as error:
            raise LymphomaError(
                f"Cannot get InstanSeg's model ({type(error).__name__}). It is downloaded from GitHub "
                f"the first time, into {os.environ[FOLDER]}."
            ) from error
        self._lock = threading.Lock()

    def __call__(self, pixels: np.ndarray) -> Stars:
        import torch

        from napari_lymphoma.features.device_errors import running_on

        low, high = np.percentile(pixels, [0.1, 99.9], axis=(0, 1))
        stretched = 1 - (high - pixels) / np.maximum(high - low, LEAST_RANGE)
        image = torch.from_numpy(stretched.astype(np.float32)).permute(2, 0, 1)
        with self._lock, running_on(self._device), torch.no_grad():
            labels = self._model.eval_small_image(image, 0.5, normalise=False, return_image_tensor=False)
            numbers = labels[0, 0].cpu().numpy()
        return traced(numbers.astype(np.int32))
