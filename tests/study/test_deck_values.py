"""A value in a file is found by its name, and nothing else changes with it."""

import json
import random
import subprocess
import tomllib

import pytest
import yaml

from breakline.commands.why.candidates import candidates_in
from breakline.study.axes import range_in
from breakline.study.decks import shortest_name, value_at, values_in, with_values


def changed(text, axis, value):
    return with_values(text, [(value_at(text, axis), value)])


# The value stands between the marks, and then comes what takes its place.
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize(
    ("axis", "text", "value", "spelt"),
    [
        ("in.drop:R", "variable\tR equal «8» # R 3\nregion s sphere 0 0 0 $R\n", 5, "5"),
        ("in.drop:T", "variable T equal «2*${n}»\n", 5, "5"),
        ("in.drop:T", "variable T equal «(v_a+1)*sqrt(3.0)»\n", 5, "5"),
        ("in.drop:T", 'variable T equal "«v_n * 3»"\n', 5, "5"),
        ("in.drop:run", "# run 7\nrun «1000»# long\n", 5, "5"),
        ("in.drop:page", "neigh_modify one 2000 &\n  page «100000»\n", 5, "5"),
        ("in.drop:block#2", "region box block 0 «10» 0 20 0 5\n", 5, "5"),
        ("in.drop:run@2", "run 10\nrun «10»\n", 5, "5"),
        ("ocean.nml:nx", "&GRID NX=«64»,NY = 32, f='nx = 5' ! nx = 3\n/\n", 5, "5"),
        ("ocean.nml:dt", "&time dt=«1.5d-3»/\n", 2, "2.0"),
        ("ocean.nml:nz", " cfg%nz = «10», levels(2) = 4\n", 5, "5"),
        ("ocean.nml:levels(2)", " levels(1) = 3, levels(2) = «4»\n", 5, "5"),
        ("ocean.nml:x", " x = «1.0»_dp\n", 5, "5.0"),
        ("md-run.mdp:nsteps", "; nsteps = 1\nnsteps\t= «5000» ; 10 ps\n", 5, "5"),
        ("a.conf:nx", "nx:«64»\n", 5, "5"),
        ("a.conf:nx", "nx = «2 * ny»\n", 5, "5"),
        ("conf/a.yaml:nx", "grid: {nx: «64», ny: 32}\n", 5, "5"),
        ("conf/a.yaml:memory", "memory: «4»GB\n", 5, "5"),
        ("conf/a.yaml:mask", "mask: «0x10»\n", 5, "5"),
        ("conf/a.yaml:width", "width: &wide «128»\n", 5, "5"),
        ("conf/a.yaml:time", "time: «01:30:00»\n", 5, "5"),
        ("conf/a.yaml:rate", "rate: «0.1»\n", 1e-5, "1.0e-05"),
        ("a.json:ny", '{"nx":64,"a":{"ny":«3», "s":"ny: 5"}}\n', 5, "5"),
        ("a.toml:nx", "[grid]\nnx = «1_000» # cells\n", 5, "5"),
        ("job.sh:M", 'N=100; export M="«20»"\n./a $M\n', 5, "5"),
        ("job.sh:N", "N=«${1:-40}»\n", 5, "5"),
        ("job.sh:N", ": ${N:=«30»}\n", 5, "5"),
        ("job.sh:N", "N=«$((2 * (M + 1)))»\n", 5, "5"),
        ("job.sh:size", "srun ./app --size=«300» 2>&1\n", 5, "5"),
    ],
)
def test_only_the_value_changes(axis, text, value, spelt, saved):
    before, old, after = saved(text).replace("»", "«").split("«")
    assert changed(before + old + after, axis, value) == before + spelt + after


def test_a_name_that_occurs_twice_gets_both_lines():
    with pytest.raises(ValueError, match=r"a.toml:nx@2 for `nx = 1`, or a.toml:nx@4 for `nx = 2`"):
        value_at("[a]\nnx = 1\n[b]\nnx = 2\n", "a.toml:nx")


def as_toml(tables):
    return "".join(
        f"[{name}]  # n = 1\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
        for name, table in tables.items()
    )


@pytest.mark.parametrize(
    ("file", "write", "read"),
    [
        ("a.json", json.dumps, json.loads),
        ("a.json", lambda data: json.dumps(data, separators=",:"), json.loads),
        ("a.json", lambda data: json.dumps(data, indent="\t"), json.loads),
        ("a.yaml", yaml.safe_dump, yaml.safe_load),
        ("a.yaml", lambda data: yaml.safe_dump(data, default_flow_style=True, width=999), yaml.safe_load),
        ("a.toml", as_toml, tomllib.loads),
    ],
)
def test_the_formats_own_parser_sees_one_change(file, write, read):
    chance = random.Random(1)
    names, others = (
        ["nx", "nx_2", "max-nx", "NX", "dt"],
        ["a: 1", "nx = 3 # c", "it's", True, 0.25, -7, [1, 2]],
    )
    for _ in range(40):
        data = {
            table: {name: chance.choice(others) for name in chance.sample(names, 3)} for table in ("a", "b")
        }
        table, name = chance.choice("ab"), chance.choice(names)
        data[table][name] = 4321
        text = write(data).replace("\n", chance.choice(["\n", "\r\n"]))
        (value,) = (each for each in values_in(text, file) if each.text == "4321")
        data[table][name] = 99
        assert value.name == name and read(changed(text, shortest_name(text, file, value), 99)) == data


LAMMPS = """\
variable s equal 87287
variable R equal 8
velocity all create ${T} $s loop geom
fix 2 all langevin v_T v_T 100 48279
fix 3 all deposit 50 2 10 12345 region slab
pair_style dpd/tstat 1.0 1.0 2.5 34387
pair_coeff 2 3 1.0 1.0
unfix 2
run 1000
"""
YAML = "strands: 20\nmasterPort: 29500\njob_id: 77\nhost: localhost:8080\nrandom_state: 42\nday: 2024-01-05\n"
SCRIPT = """\
#!/bin/bash
#SBATCH -n 4
N=100 RUN=12 S=7
export CUDA_VISIBLE_DEVICES=2,3
mkdir -m 755 run_$RUN && head -n 20 notes
if [ $N -gt 50 ]; then sleep 5; shift 2; fi
timeout 600 ./app --size=300 --seed $S --master_port=29500 $N 2>&1 >out_$N.txt
"""


@pytest.mark.parametrize(
    ("file", "text", "numbers"),
    [
        ("in.drop", LAMMPS, [8, 50, 1000]),
        ("a.yaml", YAML, [20]),
        ("job.sh", SCRIPT, [100, 300]),
        ("job.sh", 'A=5\n./app -s 7 -p 8080 -k 30\n./app -s "$A" -p 4 -steps 60\n', [30, 4, 60]),
    ],
)
def test_a_hunt_leaves_seeds_ports_ids_and_paths_alone(file, text, numbers):
    assert [each.number for each in candidates_in(file, text)] == numbers


def test_a_deck_is_filled_counts_as_an_input_and_goes_with_the_report(workflow):
    deck = "x=3 y=4\n# {unknown} {{n}}\ntest $((${x} + $y + {n})) -le LIMIT\n"
    study = "command: bash {scratch}/in.deck\ntemplates: [in.deck]\nsearch: {n: 1..64}\neffort: quick"
    (workflow.folder / "in.deck").write_bytes(
        b"\xef\xbb\xbf" + deck.replace("LIMIT", "20").replace("\n", "\r\n").encode()
    )
    assert workflow.quick(study).column("fails_at", "thresholds") == ["14"]
    workflow.write("in.deck", deck.replace("LIMIT", "30"))
    result = workflow.quick(study)
    reports = result.bug_reports()
    assert result.column("fails_at", "thresholds") == ["24"]
    assert "# {unknown} {n}\ntest $((${x} + $y + 24))" in (reports / "error.md").read_text()
    assert subprocess.run(["bash", reports / "error.sh"], cwd=result.folder).returncode == 1


@pytest.mark.parametrize(
    ("text", "ends"), [("1.0d-4..1.0D-1", ("1.0e-4", "1.0e-1")), ("1.d0..2.5d3", ("1.0e0", "2.5e3"))]
)
def test_a_range_may_be_spelt_as_in_a_namelist(text, ends):
    assert tuple(range_in(text).values()) == ends
