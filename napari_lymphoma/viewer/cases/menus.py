"""The Project and Slides menus of the Cases dock."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QMenu, QPushButton, QWidget

from napari_lymphoma.base.files import data_folder, readable
from napari_lymphoma.project.recent import recent_projects
from napari_lymphoma.viewer.cases.feature import Cases
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets import dialogs
from napari_lymphoma.viewer.widgets.archive.review import SPREADSHEETS, ask_for_archive, review_archive


def _add(menu: QMenu, caption: str, action: Callable[[], object]) -> None:
    menu.addAction(caption.replace("&", "&&")).triggered.connect(lambda: action())


def _menu_button(caption: str, parent: QWidget) -> QPushButton:
    widget = QPushButton(caption, parent)
    widget.setMenu(QMenu(widget))
    return widget


class Menus:
    def __init__(self, parent: QWidget, workspace: Workspace, feature: Cases) -> None:
        self._parent, self._catalogue, self._jobs = parent, workspace.catalogue, workspace.jobs
        self._managing, self._browsing, self._workspace = feature.managing, feature.browsing, workspace
        self.project_button, self.slides_button = (
            _menu_button("Project", parent),
            _menu_button("Slides", parent),
        )
        self.project_button.menu().aboutToShow.connect(self._fill_projects)
        menu = self.slides_button.menu()
        _add(menu, "Add slides…", self.add_slides)
        _add(menu, "Add a folder of slides…", self.add_folder)
        _add(menu, "Add an archive…", partial(ask_for_archive, parent, workspace))
        _add(menu, "Add a spreadsheet of cases…", self.add_table)
        _add(menu, "Find moved slides…", self.find_moved)
        menu.addSeparator()
        _add(menu, "Remove this slide…", self.remove)

    def _fill_projects(self) -> None:
        menu = self.project_button.menu()
        menu.clear()
        _add(menu, "New…", self.new_project)
        _add(menu, "Open…", self.open_project)
        _add(menu, "Save a copy and go on in it…", self.save_as)
        menu.addSeparator()
        default = data_folder().resolve()
        _add(menu, "Default project", partial(self._open, default))
        for folder in recent_projects():
            if folder != default:
                _add(menu, readable(f"{folder.name}  ({folder.parent})"), partial(self._open, folder))

    def _may_leave(self) -> bool:
        return dialogs.confirm_stopping(self._parent, self._jobs.unfinished(), "Leave the project")

    def _open(self, folder: Path) -> None:
        if folder == self._catalogue.project.folder or self._may_leave():
            self._managing.open(folder)

    def _ask_new_folder(self, title: str) -> Path | None:
        return dialogs.ask_path(self._parent, title, "save", name=str(Path.home() / "Lymphoma project"))

    def new_project(self) -> None:
        if (folder := self._ask_new_folder("Name the new project's folder")) and self._may_leave():
            self._managing.open(folder, create=True)

    def open_project(self) -> None:
        if folder := dialogs.ask_path(self._parent, "Open a project's folder", "folder"):
            self._open(folder)

    def save_as(self) -> None:
        if (folder := self._ask_new_folder("Name the copy's folder")) and self._may_leave():
            self._managing.save_as(folder)

    def add_slides(self) -> None:
        if paths := dialogs.ask_paths(self._parent, "Add slides"):
            self._managing.add(paths)

    def add_folder(self) -> None:
        if folder := dialogs.ask_path(self._parent, "Add every slide in a folder", "folder"):
            self._managing.add([folder])

    def add_table(self) -> None:
        if path := dialogs.ask_path(self._parent, "Add a spreadsheet", "open", SPREADSHEETS):
            self._managing.add_table(path, partial(review_archive, self._parent, self._workspace, path, None))

    def find_moved(self) -> None:
        if folder := dialogs.ask_path(self._parent, "Folder to look in", "folder"):
            self._managing.find_moved(folder)

    def remove(self) -> None:
        if entry := self._catalogue.entries.get(self._browsing.current or ""):
            question = (
                f"Remove {entry.name} from the project, with its labels, strokes, measurements, bookmarks, "
                "alignments, counts, mask, note and maps? This cannot be undone. The slide's own file stays."
            )
            if dialogs.confirm(self._parent, question, "Remove"):
                self._managing.remove(entry.identity)
