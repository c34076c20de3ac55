import pytest
from qtpy.QtCore import Qt

CONTROL = Qt.KeyboardModifier.ControlModifier


@pytest.mark.slow
@pytest.mark.binding
def test_keys_work_wherever_the_focus_is(window, small):
    state, keys = window.analysed(small[0]), dict(window.viewer.keymap)
    shown = window.viewer.layers["Map"]
    for dock, tab, widget in [
        ("Analyse", None, window.gl),
        ("Analyse", None, window.analyse.model),
        ("Analyse", None, window.analyse.mpp),
        ("Explore", 2, window.explore.review.gallery),
        ("Cases", None, window.cases.list),
    ]:
        window.show(dock, tab)
        for expected in (False, True):
            window.key(widget, Qt.Key.Key_H)
            assert shown.visible == expected
    window.key(window.cases.facts["note"], Qt.Key.Key_H)
    assert (shown.visible, window.cases.facts["note"].value) == (True, "h")

    window.draw("Follicle", (0, 0, 100, 100))
    for key, count in ((Qt.Key.Key_Z, 0), (Qt.Key.Key_Y, 1)):
        window.key(window.gl, key, CONTROL)
        assert (len(state.labels), window.viewer.dims.ndisplay) == (count, 2)
    assert (window.viewer.keymap, keys, window.errors) == ({}, {}, [])
