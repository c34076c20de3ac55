"""Lymphoma subtype maps for whole slides. See docs/command-line-and-api.md.

The public names are listed in `__init__.pyi`. Each is imported on first use, so that opening a slide
does not wait for the rest.
"""

import lazy_loader

from napari_lymphoma.base import privacy

# Here, because every way in passes through this file first: commands, plugins and worker processes.
privacy.stop_onnx_telemetry()

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
