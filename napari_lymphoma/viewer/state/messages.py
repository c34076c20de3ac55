"""Sentences for the user."""

from napari.utils.notifications import show_error, show_info
from psygnal import Signal


class Messages:
    told = Signal(str, bool)
    """The sentence, and whether it is an error. An empty one takes the last away."""

    def tell(self, message: str, error: bool = False) -> None:
        self.told.emit(message, error)
        if message and not len(self.told):  # No dock is open to show it.
            (show_error if error else show_info)(message)

    def complain(self, message: str) -> None:
        self.tell(message, error=True)
