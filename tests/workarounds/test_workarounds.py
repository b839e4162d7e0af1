import random

import pytest
from cure_trials import GROUPS, hunt

from breakline.errors import UserError
from breakline.study.catalogue import Entry, applies, shell_lines
from breakline.workflow import outputs

OWN = "workarounds: [A=1, B=1, C=1, D=1]\n"


def cures(result):
    return [each["settings"] for each in result.findings["workarounds"]]


def test_false_cures_are_rare_where_failure_is_a_matter_of_chance():
    hunts = [hunt(random.Random(seed), rate)[0] for rate in (0.9, 0.6, 0.3) for seed in range(100)]
    assert sum(map(bool, hunts)) / len(hunts) < 0.01


@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_fewest_settings_are_found_beside_one_that_breaks_the_program(size):
    for rng in map(random.Random, range(30)):
        *cure, breaker = rng.sample(GROUPS[0], size + 1)
        assert hunt(rng, 1, cure, [breaker])[0] == [tuple(sorted(cure))]
        assert hunt(rng, 1, (), [breaker])[1] <= 25


def test_separate_cures_and_one_that_needs_two_settings(quick):
    check = (
        'test -z "$D" || exit 9; test "$A$B" = 11 -o -n "$C" || { echo "Error: the pool is empty"; exit 1; }'
    )
    result = quick(f"command: {check!r}\n{OWN}")
    assert sorted(cures(result), key=len) == [{"C": "1"}, {"A": "1", "B": "1"}]
    assert "export " in result.output.strip().splitlines()[-1]
    outputs.draw(str(result.folder))
    assert "Workaround: C=1" in next(result.folder.glob("bug-reports/*.md")).read_text()


def test_nothing_helps_within_25_trials(quick):
    result = quick("command: exit 3\n" + OWN)
    assert cures(result) == [] and result.findings["spent"]["trials"] <= 25
    assert "settings tried helps" in result.findings["headline"]


def test_a_setting_that_skips_the_work_is_no_cure(quick):
    work = 'test -z "$A" || exit 0; echo reading the mesh; echo solving; echo step 1; kill -SEGV $$'
    assert cures(quick(f"command: {work!r}\n{OWN}")) == []


def test_a_cure_that_only_moves_the_threshold_comes_second_and_each_has_its_price(quick):
    work = 'test -z "$B" || sleep 0.15; test -n "$B" -o {n} -le $((100 + ${A:-0} * 900))'
    result = quick(f"command: {work!r}\nsearch: {{n: 1..100000}}\n{OWN}")
    found = result.findings["workarounds"]
    assert [(each["settings"], each["only_moves_it"]) for each in found] == [
        ({"B": "1"}, False),
        ({"A": "1"}, True),
    ]
    assert found[0]["slowdown"] > 2 and found[0]["priced_at"] == {"n": 100}


def test_a_real_stack_limit_is_lifted(quick, workflow):
    workflow.write("deep.c", "int main(void) { volatile char big[64 << 20]; big[0] = 0; return big[0]; }")
    result = quick("build: cc deep.c -o {build}/deep\ncommand: '{build}/deep'\nworkarounds: true")
    assert cures(result) == [{"ulimit -s": "unlimited"}]


def test_settings_that_a_script_overrides_are_named_and_not_called_unhelpful(quick, workflow):
    workflow.write("job.sh", "ulimit -s 4096\nexport POOL=4\ntest $POOL = 64")
    result = quick("command: bash job.sh\nworkarounds: [POOL=64, POOL=4, OTHER=1]")
    assert "the command overrides POOL=64, ulimit -s unlimited, so try that there by hand" in result.output


def test_an_unsafe_cure_says_so(quick):
    result = quick(
        'command: test -n "$NO_LOCK"\nworkarounds: [{set: NO_LOCK=1, unsafe: Writers may collide.}]'
    )
    assert "Caution: Writers may collide." in result.output


def test_the_site_adds_its_settings(quick):
    result = quick('command: test "$POOL" = "a b"\nworkarounds: true', workarounds={"POOL": ["0", "a b"]})
    assert cures(result) == [{"POOL": "a b"}] and "export POOL='a b'" in result.output


def test_a_failure_is_brought_down_to_two_ranks(quick):
    check = 'test {ranks} -lt ${LIMIT:-6} || { echo "Error: the tree is too deep"; exit 1; }'
    result = quick(
        f"command: {check!r}\nmatrix: {{ranks: [8]}}\nworkarounds: [{{set: LIMIT=2, provokes: true}}]"
    )
    smaller = result.findings["workarounds_by_failure"][0]["smaller_case"]
    assert (smaller["shape"]["ranks"], smaller["settings"], cures(result)) == ("2", {"LIMIT": "2"}, [])


def test_only_entries_for_what_was_loaded_apply():
    entry = Entry(set="OMPI_MCA_x=1", library="Open MPI", versions=">=5")
    assert applies(entry, ["/opt/lib/libopen-pal.so.80"], "mpi Open MPI 5.0.8")
    assert not applies(entry, ["/opt/lib/libopen-pal.so.40"], "mpi Open MPI 4.1.6")
    assert not applies(entry, ["/opt/lib/libmpich.so.12"], "")


def test_a_flag_joins_the_others_of_its_variable():
    assert shell_lines(["XLA_FLAGS=--a=1", "threads=1"]) == ['export XLA_FLAGS="${XLA_FLAGS:-} "--a=1']


def test_a_setting_that_is_none_is_refused(quick):
    with pytest.raises(UserError, match="NAME=value"):
        quick("command: 'false'\nworkarounds: ['rm -rf x']")


def test_a_roomier_heap_is_no_cure_for_an_overrun(quick, workflow):
    workflow.write(
        "a.c",
        "#include <stdlib.h>\nint main(void) { volatile double *a = malloc(12000000); for (int i = 0; i < 3000000; i++) a[i] = 1; }",
    )
    study = "build: gcc a.c -o {build}/app\ncommand: env $PAD {build}/app\nworkarounds: true"
    assert (
        quick(study + "\nenv: {PAD: MALLOC_MMAP_MAX_=0 MALLOC_TOP_PAD_=268435456}", campaign="p").column(
            "outcome"
        )[0]
        == "pass"
    )
    result = quick(study.replace("$PAD ", ""))
    assert result.column("outcome")[0] == "crash" and cures(result) == []
