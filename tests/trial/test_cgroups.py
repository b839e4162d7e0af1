"""Control groups as containers and Slurm lay them out, in a folder of the test's."""

import pytest

from breakline.schedulers import cgroups


def groups_with(folder, listing, files):
    for name, text in files.items():
        (folder / "root" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "root" / name).write_text(text)
    (folder / "listing").write_text(listing)
    return cgroups.own_groups(folder / "listing", folder / "root")


@pytest.mark.parametrize(
    ("listing", "files"),
    [
        ("0::/\n", {"memory.max": "1048576\n"}),
        ("0::/user/login\n", {"user/memory.max": "1048576\n", "user/login/memory.max": "max\n"}),
        ("3:cpu:/x\n2:memory:/docker/abc\n", {"memory/memory.limit_in_bytes": "1048576\n"}),
    ],
)
def test_the_least_limit_of_any_group_above_us_is_the_memory_there_is(tmp_path, listing, files):
    assert cgroups.usable_memory(groups_with(tmp_path, listing, files)) == 2**20


@pytest.mark.parametrize("job", ["job_7", "s5K1KKYAYG5D00"])
def test_kills_are_counted_for_the_whole_job_and_not_for_its_neighbours(tmp_path, job):
    files = {
        "slurmstepd.scope/memory.events": "oom 9\noom_kill 9\n",
        f"slurmstepd.scope/{job}/memory.events": "oom 5\noom_kill 2\n",
        f"slurmstepd.scope/{job}/step_batch/memory.events": "oom 0\noom_kill 0\n",
    }
    groups = groups_with(tmp_path, f"0::/slurmstepd.scope/{job}/step_batch\n", files)
    assert cgroups.kills_for_memory(groups) == 2


@pytest.mark.parametrize(
    ("listing", "name"),
    [("0::/box\n", "box/memory.events"), ("2:memory:/box\n", "memory/box/memory.oom_control")],
)
def test_outside_a_job_kills_are_those_of_our_own_group(tmp_path, listing, name):
    groups = groups_with(tmp_path, listing, {name: "oom_kill_disable 0\noom_kill 3\n"})
    assert cgroups.kills_for_memory(groups) == 3
