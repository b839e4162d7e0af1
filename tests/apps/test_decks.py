"""A LAMMPS deck is searched and cut without an edit."""

import os

import pytest

from breakline.paths import WORKFLOW
from breakline.study.deck_parts import edited
from breakline.trial.prepare.installing import conda_environment
from harness import ENVIRONMENTS

pytestmark = pytest.mark.apps

DECK = """\
# The list of neighbours overflows once the cut-off takes in more than 50 atoms.
variable\tR equal 3.0 # the cut-off
lattice fcc 0.8442
region box block 0 4 0 4 0 4
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 1.0 87287
pair_style lj/cut $R
pair_coeff 1 1 1.0 1.0
neigh_modify one 50 &
    page 1000
thermo 10
run 0
""".replace("\n", "\r\n")


@pytest.fixture
def lammps(workflow, monkeypatch):
    prefix = conda_environment("envs/apps.yaml", WORKFLOW, ENVIRONMENTS)
    monkeypatch.setenv("PATH", f"{prefix}/bin:{os.environ['PATH']}")
    (workflow.folder / "in.lj-melt").write_bytes(DECK.encode())
    return lambda text: workflow.quick(f"command: lmp -in in.lj-melt\neffort: quick\n{text}")


def test_a_variable_is_an_axis(lammps):
    result = lammps("matrix: {in.lj-melt:R: [1.5, 3.5]}")
    assert result.column("outcome") == ["pass", "error"], result.output


def test_a_deck_is_cut_to_the_same_failure(lammps):
    (reduction,) = lammps("reduce: [in.lj-melt]").findings["reduced"]
    left = edited(DECK, "in.lj-melt", reduction["values"], is_cut=True)
    assert "Neighbor list overflow" in reduction["cause"] and "neigh_modify" in left
    assert not {"#", "velocity", "thermo"} & {line.split()[0] for line in left.splitlines()}
