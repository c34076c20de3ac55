import re
import subprocess
import sys

import pytest
from qtpy.QtWidgets import QAbstractButton, QComboBox, QLabel, QScrollArea, QTableWidget

pytestmark = pytest.mark.slow
JARGON = re.compile(r"\bcalls?\b|\btwin\b|P\(|true \\|^auto$", re.IGNORECASE)


def words_in(dock):
    for widget in dock.findChildren(QLabel) + dock.findChildren(QAbstractButton):
        yield from (widget.text(), widget.toolTip())
    for combo in dock.findChildren(QComboBox):
        yield from map(combo.itemText, range(combo.count()))
    for table in dock.findChildren(QTableWidget):
        yield from (table.horizontalHeaderItem(n).text() for n in range(table.columnCount()))


def test_the_window_fits_a_laptop_and_speaks_her_language(window):
    window.viewer.open_sample("napari-lymphoma", "synthetic-node")
    window.settle()
    state = window.slides.active
    assert state.labels == ()
    window.press(window.retrain.label.classes.adopt)
    assert {label.label for label in state.labels} == {"Follicle", "Paracortex", "Sinus"}
    window.press(window.analyse.start)
    window.canvas.camera.fly_to(state, 0)
    for name, dock in window.docks.items():
        for tab in range(dock.panel.tabs.count()) if hasattr(dock.panel, "tabs") else [None]:
            window.show(name, tab)
            (area,) = [area for area in dock.findChildren(QScrollArea) if area.isVisible()]
            assert area.horizontalScrollBar().maximum() == 0, (name, tab)
            assert window.gl.width() * window.gl.height() > 1366 * 768 / 2
        assert list(filter(JARGON.search, [*words_in(dock), *window.names()])) == []
    assert window.viewer.window.geometry()[2:] <= (1366, 768)


def test_docks_that_are_opened_one_by_one_share_a_place_and_can_be_closed(project, _display, qtbot, small):
    import napari

    viewer = napari.Viewer()
    docks = []
    for name in ("Analyse", "Cases"):
        docks.append(viewer.window.add_plugin_dock_widget("napari-lymphoma", name))
        qtbot.wait(50)
    assert viewer.window._qt_window.tabifiedDockWidgets(docks[0][0]) == [docks[1][0]]
    plugin = docks[0][1].plugin
    viewer.open(str(small[0]), plugin="napari-lymphoma")
    qtbot.waitUntil(lambda: plugin.workspace.slides.active is not None, timeout=30_000)
    plugin.analyse.analysing.analyse()
    for dock, _ in docks:
        dock.destroyOnClose()
    qtbot.waitUntil(lambda: not plugin.workspace.jobs.busy and "Map" in viewer.layers, timeout=60_000)
    assert len(plugin.workspace.slides.active.result) == 4
    viewer.close()


def test_opening_a_slide_does_not_import_torch(small):
    code = "import sys; from napari_lymphoma.viewer.plugin.reader import get_reader as r;"
    code += "r(sys.argv[1])(sys.argv[1]); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, small[0]]).strip() == b"False"


@pytest.mark.binding
def test_view_runs_gradcam_and_a_folder_on_two_slides_and_exits(project, _display, small, tmp_path):
    """In a process of its own: torch is imported after OpenGL is up, as it is for a user."""
    code = """if True:
    import faulthandler, sys, napari
    from pathlib import Path
    from qtpy.QtCore import QMimeData, QPoint, QPointF, Qt, QTimer, QUrl
    from qtpy.QtGui import QDragEnterEvent, QDropEvent
    from qtpy.QtWidgets import QApplication
    from napari_lymphoma.viewer.canvas.qt_window import drop_areas
    from napari_lymphoma.cli.main import main
    from napari_lymphoma.viewer.plugin.assembly import plugin_for
    out = Path(sys.argv[1])
    faulthandler.dump_traceback_later(280)  # Shows where it was, if it has to be killed.
    def poll():
        plugin = plugin_for(napari.current_viewer())
        state, heat = plugin.workspace.slides.active, plugin.gradcam.heatmap
        # While that job runs, closing would ask first.
        if (out / "cohort.csv").exists() and not plugin.analyse.exporting.batch.running:
            print("done")
            plugin.retrain.teaching.count()  # A job is still running as the window closes.
            napari.current_viewer().window._qt_window.close(quit_app=True)
            return
        if len(plugin.workspace.slides.all) == 2 and not plugin.workspace.jobs.busy:
            if not state.result:
                plugin.analyse.analysing.analyse()
                plugin.gradcam.set_scope("Current view")
            elif heat and heat.values.any():
                plugin.analyse.exporting.analyse_folder(state.slide.path.parent, out)
        QTimer.singleShot(100, poll)
    run = napari.run
    def drop():
        files = QMimeData()
        files.setUrls([QUrl.fromLocalFile(sys.argv[3])])
        area, how = drop_areas(napari.current_viewer())[0], (Qt.DropAction.CopyAction, files)
        held = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
        QApplication.sendEvent(area, QDragEnterEvent(QPoint(9, 9), *how, *held))
        QApplication.sendEvent(area, QDropEvent(QPointF(9, 9), *how, *held))
    napari.run = lambda: (drop(), poll(), run())
    sys.exit(main(["view", sys.argv[2]]))
    """
    command = [sys.executable, "-c", code, tmp_path / "out", small[1], small[0]]
    assert b"done" in subprocess.check_output(command, timeout=300)
