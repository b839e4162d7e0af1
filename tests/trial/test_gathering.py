import random

from breakline.trial.watch import stacks
from breakline.trial.watch.agent import encode
from breakline.trial.watch.gather import MAX_POINTS, SampleSeries
from breakline.trial.watch.nodes import Inbox


def test_a_day_of_samples_stays_bounded_and_keeps_its_peak():
    series = SampleSeries()
    for tick in range(200_000):
        series.add({"seconds": tick * 0.432, "memory": 999 if tick == 77_777 else 5})
    columns = series.columns()
    assert MAX_POINTS // 2 <= len(columns["memory"]) <= MAX_POINTS
    assert sorted(set(columns["memory"])) == [5, 999]
    assert columns["seconds"][-1] == 199_999 * 0.432


def test_equal_stacks_are_grouped_whatever_the_wait_loop_was_doing():
    write = [
        "PMPI_Alltoall (libmpi.so)",
        "MPI_File_write_at_all (libmpi.so)",
        "H5Dwrite (libhdf5.so)",
        "main",
    ]
    close = ["read (libc.so)", "H5F__flush (libhdf5.so)", "H5Fclose (libhdf5.so)", "main"]
    taken = {0: ["sched_yield", *write], 1: ["poll", "MPIR_Wait", *write], 2: write, 3: close}
    groups = stacks.merge(stacks.group_of(rank, frames) for rank, frames in taken.items())
    assert stacks.summarise(groups) == "ranks 0-2 in MPI_File_write_at_all, rank 3 in H5Fclose"


def test_countless_different_stacks_lose_no_rank():
    groups = stacks.merge(stacks.group_of(rank, [f"f{rank}"]) for rank in range(5000))
    assert len(groups) == stacks.MAX_GROUPS + 1
    assert sorted(rank for group in groups for rank in group.ranks) == list(range(5000))


def test_long_replies_survive_being_interleaved_and_cut_anywhere():
    chance = random.Random(1)
    sent = {f"n{node}": {"text": "é x" * chance.randrange(2000)} for node in range(20)}
    queues = [encode(node, {"reply": reply}).splitlines(keepends=True) for node, reply in sent.items()]
    assert max(len(line) for queue in queues for line in queue) < 1024
    stream = b"srun: a remark\n"
    while queues := [queue for queue in queues if queue]:
        stream += chance.choice(queues).pop(0)
    inbox = Inbox()
    assert (
        dict(
            reply for start in range(0, len(stream), 333) for reply in inbox.feed(stream[start : start + 333])
        )
        == sent
    )
