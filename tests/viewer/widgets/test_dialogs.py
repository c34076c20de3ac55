import pytest
from qtpy.QtWidgets import QFileDialog

from napari_lymphoma.viewer.widgets import dialogs

MODELS = "Models (*.lymphoma);;All files (*)"


@pytest.mark.parametrize(
    ("pattern", "typed", "saved"),
    [
        (MODELS, "mine", "mine.lymphoma"),
        (MODELS, "mine 1.2", "mine 1.2.lymphoma"),
        (MODELS, "mine.LYMPHOMA", "mine.LYMPHOMA"),
        (MODELS, "taken", None),
        ("Figures (*.png *.svg)", "tiles.svg", "tiles.svg"),
        ("", "A project", "A project"),
    ],
)
def test_a_saved_file_gets_its_suffix_and_replaces_none_unasked(
    pattern, typed, saved, tmp_path, monkeypatch, answer
):
    (tmp_path / "taken.lymphoma").touch()
    answer("confirm", False)
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / typed), pattern))
    assert dialogs.ask_path(None, "Save", "save", pattern) == (saved and tmp_path / saved)
