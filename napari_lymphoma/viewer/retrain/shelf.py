"""Renaming, deleting, saving and loading the project's models."""

from pathlib import Path

from napari_lymphoma import save_model
from napari_lymphoma.models.model_file import load_diagnosis_model
from napari_lymphoma.viewer.state.workspace import Workspace


class Shelf:
    def __init__(self, workspace: Workspace) -> None:
        self._catalogue, self._models = workspace.catalogue, workspace.models
        self._slides, self._messages = workspace.slides, workspace.messages

    def use(self, identity: str) -> None:
        self._models.choose(identity, self._slides.active)

    def rename(self, identity: str, name: str) -> None:
        self._catalogue.change(lambda project: project.rename_model(identity, name))

    def delete(self, identity: str) -> None:
        self._catalogue.change(lambda project: project.delete_model(identity))

    def maps_by(self, identity: str) -> int:
        return sum(identity in entry.answers for entry in self._catalogue.entries.values())

    def save(self, identity: str, path: Path) -> None:
        self._catalogue.change(
            lambda project: save_model(project.models.load(identity), path),
            lambda _: self._messages.tell(f"Saved {path.name}."),
        )

    def load(self, path: Path) -> None:
        self._catalogue.change(lambda project: project.models.add(load_diagnosis_model(path)), self.use)
