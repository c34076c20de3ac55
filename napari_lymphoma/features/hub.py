"""Downloads from Hugging Face, which happen only when the user has asked for a model."""

from collections.abc import Iterator
from contextlib import contextmanager

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.privacy import without_hub_telemetry


@contextmanager
def downloading(what: str, instead: str) -> Iterator[None]:
    """Put nothing but the download in the block. `instead` is how to do without one."""
    from huggingface_hub.errors import GatedRepoError

    try:
        with without_hub_telemetry():
            yield
    except GatedRepoError as error:
        raise LymphomaError(
            f"Cannot download {what}: it is gated. Ask for access on its page at huggingface.co, "
            f"and run `hf auth login`; or {instead}."
        ) from error
    except Exception as error:  # The hub lets its HTTP and storage libraries' own errors through.
        raise LymphomaError(
            f"Cannot download {what} ({type(error).__name__}): check the connection, or {instead}."
        ) from error
