import gc
import threading

import pytest
from qtpy.QtWidgets import QWidget

from napari_lymphoma.viewer.state.jobs import Jobs
from napari_lymphoma.viewer.state.messages import Messages

pytestmark = [pytest.mark.binding, pytest.mark.usefixtures("_display")]


class Doomed(QWidget):
    """Garbage that only a collection frees."""

    def __init__(self, freed_on):
        super().__init__()
        self.itself, self._freed_on = self, freed_on

    def __del__(self):
        self._freed_on.append(threading.current_thread())


def test_no_widget_is_collected_on_a_worker_and_python_collects_again_afterwards(qtbot):
    jobs, freed_on, is_garbage, has_collected = Jobs(Messages()), [], threading.Event(), threading.Event()

    def work(run):
        is_garbage.wait(30)
        kept = [[] for _ in range(100_000)]
        gc.collect()
        has_collected.set()
        return len(kept)

    jobs.task().start(work)
    Doomed(freed_on)
    is_garbage.set()
    assert (has_collected.wait(30), freed_on) == (True, [])
    qtbot.waitUntil(lambda: gc.isenabled() and not jobs.busy, timeout=30_000)
    gc.collect()
    assert (freed_on, gc.get_freeze_count()) == ([threading.main_thread()], 0)


def test_results_arrive_on_the_gui_thread_in_order_and_a_cancelled_run_says_nothing(qtbot):
    messages, arrived, go_on = Messages(), [], threading.Event()
    messages.told.connect(lambda message: note(message))
    jobs = Jobs(messages)

    def note(value):
        arrived.append((value, threading.current_thread() is threading.main_thread()))

    task = jobs.task()
    task.start(lambda run: go_on.wait(30) and run.post(note, "stale"), note)
    task.cancel()
    go_on.set()
    jobs.queue.submit(lambda: threading.current_thread() is threading.main_thread(), note)
    jobs.queue.submit(lambda: open("/no/such/file"), note)  # noqa: PTH123, SIM115
    jobs.queue.defer(lambda: note("last"))
    qtbot.waitUntil(lambda: not jobs.busy)
    assert arrived == [(False, True), ("/no/such/file: No such file or directory.", True), ("last", True)]
