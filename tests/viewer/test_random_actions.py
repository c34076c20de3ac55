"""Whatever she does, in whatever order, the labels that are stored are the labels that she drew."""

import random

import numpy as np
import pytest
import shapely

import napari_lymphoma as nl

CLASSES = ("Follicle", "Paracortex")
CELL, CELLS = 56, 8
"""She draws on a lattice, so that what she has drawn can be kept as a small array, with no geometry."""


class Pathologist:
    def __init__(self, new_desk, paths, seed):
        self._new_desk, self._paths, self._random = new_desk, paths, random.Random(seed)
        self.desk, self.errors = new_desk(), []
        self.drawn = {path.name: np.zeros((CELLS, CELLS), int) for path in paths}
        self._forget_steps()

    def _forget_steps(self):
        self._done, self._undone = ({name: [] for name in self.drawn} for _ in range(2))

    @property
    def _slide(self):
        return self.desk.slides.active and self.desk.slides.active.slide.name

    def open(self):
        self.desk.open(self._random.choice(self._paths))

    def next_case(self):
        self.desk.plugin.cases.browsing.next()
        self.desk.settle()

    def switch(self):
        if self.desk.slides.all:
            self.desk.slides.activate(self._random.choice(self.desk.slides.all))

    def draw(self):
        if not self._slide:
            return
        (left, right), (top, bottom) = (sorted(self._random.sample(range(CELLS + 1), 2)) for _ in range(2))
        number, before = self._random.randint(1, len(CLASSES)), self.drawn[self._slide].copy()
        if (
            before[top:bottom, left:right] == number
        ).all():  # Whether that is a step to undo is not promised.
            return
        self.desk.draw(CLASSES[number - 1], np.multiply((left, top, right, bottom), CELL), settle=False)
        self.drawn[self._slide][top:bottom, left:right] = number
        self._done[self._slide].append(before)
        self._undone[self._slide].clear()

    def _step(self, source, target):
        if self._slide and source[self._slide]:
            target[self._slide].append(self.drawn[self._slide])
            self.drawn[self._slide] = source[self._slide].pop()

    def undo(self):
        self.desk.workspace.labelling.undo()
        self._step(self._done, self._undone)

    def redo(self):
        self.desk.workspace.labelling.redo()
        self._step(self._undone, self._done)

    def delete_a_layer(self):
        if layers := list(self.desk.viewer.layers):
            self.desk.viewer.layers.remove(layer := self._random.choice(layers))
            if layer.name.endswith(".tif"):
                self.desk.settle()

    def turn_a_layer(self):
        if layers := list(self.desk.viewer.layers):
            self._random.choice(layers).rotate = 20

    def turn_the_view(self):
        self.desk.plugin.navigate.objectives.turn_by(self._random.choice([90, 37]))
        if self._random.random() < 0.5:
            self.desk.plugin.navigate.objectives.flip()

    def put_beside(self):
        if self.desk.slides.all:
            self.desk.plugin.compare.arranging.add(self._random.choice(self.desk.slides.all).identity)

    def close_a_pane(self):
        stage = self.desk.workspace.stage
        stage.remove(self._random.choice(stage.panes))
        assert (stage.main.state, stage.main in stage.panes) == (self.desk.slides.active, True)

    def set_the_pixel_size(self):
        if self._slide:
            self.desk.slides.describe(self.desk.slides.active, mpp=self._random.choice([None, 0.6]))

    def analyse(self):
        if self._slide:
            self.desk.plugin.analyse.analysing.analyse()

    def cancel(self):
        if self._slide:
            self.desk.plugin.analyse.analysing.task(self.desk.slides.active).cancel()

    def close(self):
        if self._slide:
            self.desk.slides.close(self.desk.slides.active)

    def wait(self):
        self.desk.settle()
        if self._slide and (layer := self.desk.plugin.retrain.labels.layer):
            assert len(layer.data) == len(self.desk.slides.active.labels)
        self.check()

    def restart(self):
        self.desk.close()
        self.errors += self.desk.errors
        self.desk = self._new_desk()
        self._forget_steps()

    def check(self):
        project = nl.open_project()
        y, x = (np.indices((CELLS, CELLS)) + 0.5) * CELL
        for entry in project.slides():
            labels = project.labels.read(entry.identity)
            for number, name in enumerate(CLASSES, 1):
                stored = shapely.union_all([label.geometry for label in labels if label.label == name])
                drawn = self.drawn[entry.name] == number
                assert np.array_equal(shapely.contains_xy(stored, x, y), drawn)
                assert stored.area == pytest.approx(drawn.sum() * CELL**2, rel=1e-4)

    def act(self):
        weights = {
            self.open: 3, self.next_case: 1, self.switch: 3, self.draw: 10, self.undo: 4, self.redo: 2,
            self.delete_a_layer: 2, self.turn_a_layer: 1, self.set_the_pixel_size: 1, self.analyse: 2,
            self.cancel: 1, self.close: 1, self.wait: 3, self.restart: 0.5, self.turn_the_view: 3,
            self.put_beside: 2, self.close_a_pane: 1,
        }  # fmt: skip
        (action,) = self._random.choices(list(weights), list(weights.values()))
        print(action.__name__, self._slide)
        action()
        self.desk.qtbot.wait(self._random.choice([0, 0, 5]))


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
def test_the_labels_stored_are_the_labels_drawn(project, new_desk, small, in_place, seed):
    she = Pathologist(new_desk, small, seed)
    for _ in range(80):
        she.act()
    she.restart()
    she.check()
    assert (she.errors, any(drawn.any() for drawn in she.drawn.values())) == ([], True)
