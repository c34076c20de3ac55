"""Which of two questions the window is on. They share no classes, labels or overlays."""

from psygnal import Signal

MAP_TISSUE, DIAGNOSE = "Map tissue", "Diagnose cases"


class Purpose:
    about_to_change = Signal()
    changed = Signal()

    def __init__(self) -> None:
        self.chosen = ""
        """Until she chooses in Retrain, the window shows diagnoses."""

    @property
    def is_mapping(self) -> bool:
        return self.chosen == MAP_TISSUE

    def choose(self, purpose: str) -> None:
        if purpose != self.chosen:
            self.about_to_change.emit()
            self.chosen = purpose
            self.changed.emit()

    def leave_mapping(self) -> None:
        if self.is_mapping:
            self.choose(DIAGNOSE)
