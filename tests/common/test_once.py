"""A folder that several processes want is written by one of them, and is never seen half written."""

import multiprocessing
import os
import signal
import socket
import time

import pytest

from harness.common import once
from harness.common.once import written_once

FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(once, "_TOUCH_SECONDS", 0.01)


def names_in(folder):
    return [path.name for path in folder.iterdir()]


def writer(text):
    return lambda folder: (folder / "weights").write_text(text)


def test_of_processes_that_arrive_together_one_writes_and_all_get_the_whole_folder(tmp_path):
    together, writes, whole = FORK.Barrier(4), FORK.Value("i"), FORK.Value("i")

    def write(folder):
        with writes.get_lock():
            writes.value += 1
        time.sleep(0.2)
        writer("whole")(folder)

    def want():
        together.wait()
        text = (written_once(tmp_path / "copy", write) / "weights").read_text()
        with whole.get_lock():
            whole.value += text == "whole"

    processes = [FORK.Process(target=want) for _ in range(4)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert (writes.value, whole.value, names_in(tmp_path)) == (1, 4, ["copy"])


def test_the_work_of_a_killed_writer_is_taken_over_and_its_draft_is_deleted(tmp_path):
    def die(folder):
        writer("half")(folder)
        os.kill(os.getpid(), signal.SIGKILL)

    killed = FORK.Process(target=written_once, args=(tmp_path / "copy", die))
    killed.start()
    killed.join()
    assert [path.read_text() for path in tmp_path.rglob("weights")] == ["half"]
    assert (written_once(tmp_path / "copy", writer("whole")) / "weights").read_text() == "whole"
    assert names_in(tmp_path) == ["copy"]


def test_a_writer_that_stalled_and_was_replaced_uses_the_other_ones_folder(tmp_path):
    def stall(folder):
        (tmp_path / ".copy.lease").unlink()  # as if it had expired
        other = FORK.Process(target=written_once, args=(tmp_path / "copy", writer("second")))
        other.start()
        other.join()
        writer("first")(folder)

    assert (written_once(tmp_path / "copy", stall) / "weights").read_text() == "second"
    assert names_in(tmp_path) == ["copy"]


def test_the_lease_of_a_silent_writer_on_another_machine_expires(tmp_path, monkeypatch):
    monkeypatch.setattr(once, "_ABANDONED_SECONDS", 0.05)
    lease, held = tmp_path / ".copy.lease", []
    written_once(tmp_path / "copy", lambda folder: held.append(lease.read_text()))
    (tmp_path / "copy").rmdir()
    lease.write_text(held[0].replace(socket.gethostname(), "elsewhere"))
    assert (written_once(tmp_path / "copy", writer("whole")) / "weights").read_text() == "whole"


def test_a_failed_write_leaves_nothing_and_the_next_caller_tries_again(tmp_path):
    def fill_the_disk(folder):
        writer("half")(folder)
        raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        written_once(tmp_path / "copy", fill_the_disk)
    assert names_in(tmp_path) == []
    assert (written_once(tmp_path / "copy", writer("whole")) / "weights").read_text() == "whole"
