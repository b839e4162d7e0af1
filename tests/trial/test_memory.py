"""The memory meter on real processes, which act only when told, so that each race is run in a set order."""

import os
import signal
import subprocess
import sys
import time

import pytest

from breakline.trial.watch import procfs
from breakline.trial.watch.memory import MemoryMeter

MIB = 2**20
# Each process runs the lines that arrive in the pipe named after its id. A fork is answered by the child.
PROGRAM = """
import mmap, os
BLOCK = 100 << 20

def answer():
    print(os.getpid(), flush=True)

os.mkfifo(str(os.getpid()))
answer()
while True:
    with open(str(os.getpid())) as pipe:
        line = pipe.read()
    if line != "fork":
        exec(line)
        answer()
    elif not os.fork():
        os.mkfifo(str(os.getpid()))
        answer()
"""
TAKE, GIVE_BACK, BURST = "held = b'x' * BLOCK", "del held", "b'x' * BLOCK"
SHARE = "shared = mmap.mmap(-1, BLOCK); shared[::4096] = b'x' * (BLOCK // 4096)"
MAP, UNMAP = "shared[::4096]", "shared.madvise(mmap.MADV_DONTNEED)"


class Family:
    def __init__(self, folder, process):
        self.folder, self.process, self.meter = folder, process, MemoryMeter(None)
        self.parent = self.answer()
        self.pids = [self.parent]

    def answer(self):
        return int(self.process.stdout.readline())

    def tell(self, pid, *lines):
        for line in lines:
            (self.folder / str(pid)).write_text(line)
            self.answer()

    def fork(self):
        (self.folder / str(self.parent)).write_text("fork")
        self.pids.append(self.answer())
        return self.pids[-1]

    def sample(self):
        """The blocks in use now."""
        stats = {pid: procfs.stat(pid) for pid in self.pids}
        return blocks(self.meter.measure(stats, {pid: procfs.read(pid, "status") for pid in stats}))

    def peak(self):
        self.sample()
        return blocks(self.meter.peak)


def blocks(size):
    """Whole blocks, with up to a quarter of one for the interpreters."""
    whole, rest = divmod(size, 100 * MIB)
    assert rest < 25 * MIB, size / MIB
    return whole


@pytest.fixture
def family(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-Sc", PROGRAM], cwd=tmp_path, stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        try:
            yield Family(tmp_path, process)
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def after_reading_pss(monkeypatch):
    def arrange(action):
        read = procfs.read

        def reading(pid, name):
            text = read(pid, name)
            if name == "smaps_rollup":
                action(pid)
            return text

        monkeypatch.setattr(procfs, "read", reading)

    return arrange


@pytest.mark.parametrize("seen_before", [True, False])
def test_inherited_pages_that_are_given_back_were_no_peak(family, seen_before):
    family.tell(family.parent, TAKE)
    family.sample()
    child = family.fork()
    if seen_before:
        family.sample()
    family.tell(child, "more = b'x' * (2 << 20)", GIVE_BACK)
    assert family.peak() == 1


@pytest.mark.parametrize("seen_before", [True, False])
def test_a_forks_own_peak_is_added_to_what_the_others_hold(family, seen_before):
    family.tell(family.parent, TAKE)
    family.sample()
    child = family.fork()
    if seen_before:
        family.sample()
    family.tell(child, BURST)
    assert (family.sample(), family.peak()) == (1, 2)


def test_a_peak_is_added_to_what_another_holds_throughout(family):
    child = family.fork()
    family.tell(family.parent, TAKE)
    family.sample()
    family.tell(child, BURST)
    assert family.peak() == 2


def test_a_peak_is_not_added_to_what_another_took_afterwards(family):
    child = family.fork()
    family.sample()
    family.tell(child, BURST)
    family.tell(family.parent, TAKE)
    assert family.peak() == 1


def test_a_segment_that_is_mapped_briefly_was_no_peak(family):
    family.tell(family.parent, SHARE)
    child = family.fork()
    family.sample()
    family.tell(child, MAP, UNMAP)
    assert family.peak() == 1


def test_a_segment_counts_once_when_one_sharer_replaces_another(family):
    family.tell(family.parent, SHARE)
    first, second = family.fork(), family.fork()
    family.tell(first, MAP)
    family.sample()
    family.tell(first, UNMAP)
    family.tell(second, MAP)
    assert family.peak() == 1


def test_sharers_that_leave_during_a_sample_count_once(family, after_reading_pss):
    family.tell(family.parent, TAKE)
    for _ in range(3):
        family.fork()
    after_reading_pss(lambda pid: pid == family.pids[-1] or family.tell(pid, "held = None"))
    assert family.peak() == 1


def test_a_sharer_that_joins_during_a_sample_counts_once(family, after_reading_pss):
    family.tell(family.parent, SHARE)
    child = family.fork()
    after_reading_pss(lambda _: family.tell(child, MAP))
    assert family.peak() == 1


def test_shares_that_were_read_during_a_change_are_not_kept(family, after_reading_pss, monkeypatch):
    family.tell(family.parent, SHARE)
    child = family.fork()
    family.tell(child, MAP)
    after_reading_pss(lambda _: family.tell(child, UNMAP))
    family.sample()
    monkeypatch.undo()
    family.tell(child, MAP)
    assert family.peak() == 1


def test_pages_that_are_being_unmapped_count_once(family):
    family.tell(family.parent, TAKE)
    child = family.fork()
    statuses = {pid: procfs.read(pid, "status") for pid in family.pids}
    family.tell(child, GIVE_BACK)
    read = procfs.read
    with pytest.MonkeyPatch.context() as patch:  # the kernel lowers the status only as it frees the pages
        patch.setattr(
            procfs, "read", lambda pid, name: statuses[pid] if name == "status" else read(pid, name)
        )
        assert family.sample() == 1


def test_pages_that_are_no_longer_shared_count_in_full_again(family):
    family.tell(family.parent, TAKE)
    child = family.fork()
    family.sample()
    family.tell(child, GIVE_BACK)
    family.sample()
    family.tell(child, TAKE)
    assert family.sample() == 2


def test_a_child_that_is_slow_to_exec_does_not_double_its_parent(family, tmp_path):
    os.mkfifo(tmp_path / "never opened")
    family.tell(family.parent, TAKE)
    waiting = "[(os.POSIX_SPAWN_OPEN, 0, 'never opened', os.O_RDONLY, 0)]"
    (tmp_path / str(family.parent)).write_text(
        f"os.posix_spawn('/bin/true', ['true'], {{}}, file_actions={waiting})"
    )
    children = []
    while not children or procfs.stat(children[0]).state != "S" or procfs.stat(family.parent).state != "D":
        time.sleep(0.01)
        children = [
            pid for pid in procfs.pids() if (stat := procfs.stat(pid)) and stat.parent == family.parent
        ]
    family.pids += children
    assert family.peak() == 1


def test_huge_pages_count_and_shared_ones_once(monkeypatch):
    stats = dict.fromkeys((1, 2), procfs.stat(os.getpid()))
    text = b"VmRSS: 4 kB\nHugetlbPages: 6144 kB\nRss: 4 kB\nPss: 4 kB\nShared_Hugetlb: 2048 kB\nPrivate_Hugetlb: 4096 kB"
    monkeypatch.setattr(procfs, "read", lambda *_: text)
    assert MemoryMeter(None).measure(stats, dict.fromkeys(stats, text)) == (2 * 4 + 2048 + 2 * 4096) * 1024
