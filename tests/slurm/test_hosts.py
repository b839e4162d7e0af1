"""Bad nodes: as suspects, and posing as a threshold."""

import pytest

from harness import wait_for

pytestmark = pytest.mark.slurm
MISMATCH = "patterns: {wrong: ^MISMATCH}\nlimits: {time: 20s}\n"


def test_a_wrong_a_slow_and_a_flaky_node_are_named_inside_an_allocation(slurm, cluster):
    slurm.write(
        "app.sh",
        """
        case $(hostname) in
            n2) echo MISMATCH ;;
            n3) echo rate=50; exit ;;
            n4) echo >>$RAN; [ $(($(wc -l <$RAN) % 2)) = 0 ] || exit 3 ;;
        esac
        echo rate=100
        """,
    )
    result = cluster.inside(slurm.folder, "-N4")(
        "command: bash app.sh\nsuspects: {hosts: all}\nmetrics: {rate: {pattern: 'rate=(.+)', better: higher}}\n"
        + MISMATCH
    )
    assert result.findings["culprits"] == [["n2"], ["n3"], ["n4"]], result.output
    assert "--exclude=n[2-4]" in result.output and "is slow on host n3" in result.findings["headline"]
    assert result.column("host_names") == [each.replace(" ", ",") for each in result.column("hosts")]


def test_drained_and_busy_nodes_are_untested_and_the_others_submitted(slurm, cluster):
    cluster.run("sbatch", "-w", "n4", "--exclusive", "-t", "600", "-o", "/dev/null", "--wrap", "sleep 600")
    wait_for(cluster.jobs)
    with cluster.drained("n1"):
        result = slurm(
            "command: test $(hostname) != n3 || echo MISMATCH\nsuspects: {hosts: 'n[1-4]'}\neffort: quick\n"
            + MISMATCH
        )
    assert result.findings["headline"] == "gives wrong results on host n3 (untested: n[1,4])", result.output
    assert "n1 (drained)" in result.output and "n4 (busy for too long)" in result.output


def test_a_bad_node_is_no_threshold_in_the_number_of_nodes(slurm):
    result = slurm("command: test $(hostname) != n3 || echo MISMATCH\nsearch: {nodes: 1..4}\n" + MISMATCH)
    headline = result.findings["headline"]
    assert headline.startswith("gives wrong results on host n3, and not on others; without n3: no failure"), (
        result.output
    )
    assert "searched only up to nodes=3" in headline and result.returncode == 0


def test_a_failure_that_needs_every_node_cannot_be_told_from_a_bad_one(slurm, cluster):
    result = cluster.inside(slurm.folder, "-N2")("command: test {nodes} -lt 2\nmatrix: {nodes: 1..2}")
    assert "cannot be told apart from a bad host" in result.findings["headline"], result.output
