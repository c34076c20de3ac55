"""The Side by side tab: which slides, how they are aligned, and what to carry across."""

from magicgui.widgets import CheckBox

from napari_lymphoma.base.text import counted
from napari_lymphoma.viewer.compare.feature import Compare
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.forms import Choice, show_value
from napari_lymphoma.viewer.widgets.parts import (
    Panel,
    ProgressRow,
    button,
    column,
    main_button,
    row,
    say,
    text,
)

ALONE = "Drop another slide on the window, or add it in Cases, and it can be chosen here."
NOTHING_TO_CARRY = (
    "Draw an outline under Measure, or map the tissue in Retrain, and it can be carried across."
)
HOW_TO_PAIR = (
    "The slides now move apart. Click a spot on one, then the same spot on the other. Three pairs that are "
    "far apart align a slide; one or two correct a piece of an aligned one. With none, it aligns by itself."
)
MOST_OFFERED = 300


class ComparePanel(Panel):
    def __init__(self, workspace: Workspace, feature: Compare) -> None:
        super().__init__()
        self._stage, self._feature = workspace.stage, feature
        arranging, pairing = feature.arranging, feature.pairing
        self.slide, self.moving, self.cargo = Choice(), Choice(), Choice()
        self.add = button("Put beside", lambda: arranging.add(self.slide.value))
        self.whole_case = button("All of this case", arranging.add_case)
        self.twice = button("This slide twice", arranging.show_twice, "With and without its overlay")
        self.alone = button("One slide", lambda: self._stage.remove(*self._stage.beside))
        self.together = CheckBox(text="Move together")
        self.pair = button("Pair points", self._pair, "Correct the alignment by hand")
        self.finish = main_button("Align", pairing.finish)
        self.undo, self.clear = button("Undo", pairing.undo), button("Clear", pairing.clear)
        self.cancel = button("Cancel", lambda: self._stage.use(""))
        self.carry = button("Carry across", self._carry, "To each aligned slide, as an outline")
        self.hint, self.status, self.next_click, self.no_cargo = text(ALONE), text(), text(bold=True), text()
        self.progress = ProgressRow()
        self._pairing = column(
            text(HOW_TO_PAIR), self.next_click, row(self.finish, self.undo, self.clear, self.cancel)
        )
        self._aligning = column(
            text("Alignment", bold=True), self.status, self.progress, row(self.moving, self.pair)
        )
        self._carrying = column(
            text("Carry to the other slides", bold=True),
            self.no_cargo,
            row(self.cargo, self.carry),
            ProgressRow(feature.carrying.task, is_automatic=True),
        )
        self.lay_out(
            row(self.slide, self.add),
            self.hint,
            row(self.whole_case, self.twice, self.alone),
            self.together,
            self._aligning,
            self._pairing,
            self._carrying,
            None,
        )
        self.together.changed.connect(feature.following.set_together)
        stage = self._stage
        self.follow(self._show_slides, stage.panes_changed, workspace.catalogue.entries_changed)
        self.follow(
            self._show_alignment, feature.aligning.changed, pairing.changed, feature.following.changed
        )
        self.follow(
            self._show_cargo, workspace.marking.changed, workspace.labelling.changed, feature.results.changed
        )
        self._show_slides()

    def _pair(self) -> None:
        self._feature.pairing.start(self.moving.value)

    def _carry(self) -> None:
        for cargo in self._feature.carrying.offered():
            if (cargo.state.identity, cargo.key) == self.cargo.value:
                self._feature.carrying.carry(cargo)

    def _show_slides(self) -> None:
        arranging, is_open = self._feature.arranging, self._stage.main.state is not None
        entries = arranging.candidates()[:MOST_OFFERED] if is_open else []
        self.slide.offer([(entry.title_with_stain, entry.identity) for entry in entries], None)
        self.add.setEnabled(bool(entries))
        self.hint.setVisible(not entries and len(self._stage.panes) == 1)
        self.whole_case.setEnabled(bool(arranging.of_the_case()))
        self.twice.setEnabled(is_open)
        self.alone.setEnabled(bool(self._stage.beside))
        self._show_alignment()
        self._show_cargo()

    def _show_alignment(self) -> None:
        stage, aligning, pairing = self._stage, self._feature.aligning, self._feature.pairing
        self.together.visible = bool(stage.beside) and not pairing.moving
        show_value(self.together, self._feature.following.is_together)
        self._aligning.setVisible(bool(aligning.links) and not pairing.moving)
        self._pairing.setVisible(bool(pairing.moving))
        lines = []
        for state, link in aligning.links.items():
            reason = link.alignment.reason if link.alignment and not link.task.running else ""
            lines.append(f"{stage.name_of(state)}: {link.status.rstrip('…')}. {reason}")
        self.status.setText("\n".join(lines))
        self.progress.watch(next((link.task for link in aligning.links.values() if link.task.running), None))
        failed = next((state for state, link in aligning.links.items() if not link.is_aligned), None)
        options = [(stage.name_of(state), state) for state in aligning.links]
        self.moving.offer(options, self.moving.value if self.moving.value in aligning.links else failed)
        waiting = pairing.waiting_on
        step = f"Now click the same spot on {stage.name_of(waiting)}." if waiting else ""
        self.next_click.setText(f"{counted(pairing.count, 'pair')}. {step}")

    def _show_cargo(self) -> None:
        self._carrying.setVisible(len(self._stage.states) > 1)
        offered = self._feature.carrying.offered() if len(self._stage.states) > 1 else []
        options = [
            (f"{c.name}, on {self._stage.name_of(c.state)}", (c.state.identity, c.key)) for c in offered
        ]
        self.cargo.offer(options, self.cargo.value)
        self.carry.setEnabled(bool(offered))
        say(self.no_cargo, "" if offered else NOTHING_TO_CARRY)
