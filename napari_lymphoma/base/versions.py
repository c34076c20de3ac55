"""The versions that a result or a model was made with."""

from functools import cache
from importlib import metadata

PACKAGES = ("napari-lymphoma", "torch", "timm", "onnxruntime", "scikit-learn", "tifffile", "openslide-python")


@cache
def versions() -> dict[str, str]:
    return {package: metadata.version(package) for package in PACKAGES}
