"""What two runs wrote, compared without a study."""

import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import netcdf_file

from breakline.comparing import measuring, pairing
from breakline.comparing.fields import Field
from breakline.comparing.onset import onset
from breakline.comparing.pairing import Output
from breakline.comparing.runs import Comparison
from breakline.store.comparisons import difference_words

WAVE = 2 + np.sin(np.arange(1000) / 7)
STEPS = np.arange(20)
HISTORY = WAVE + STEPS[:, None] / 100


@pytest.fixture
def compare(tmp_path):
    """Each side maps a name to a text, to bytes, to an array, or to the arrays of a file."""

    def write(path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        elif path.suffix == ".npy":
            np.save(path, content)
        elif path.suffix == ".nc":
            with netcdf_file(path, "w") as file:
                file.createDimension("time", None)
                file.createDimension("x", 1000)
                for name, data in content.items():
                    kind = "i" if name == "step" else "d"
                    file.createVariable(name, kind, ("time", "x")[: data.ndim])[:] = data
        else:
            with h5py.File(path, "w") as file:
                file.update(content)

    def run(*sides, **options):
        outputs = []
        for ranks, files in enumerate(sides, 1):
            folder = tmp_path / str(len(list(tmp_path.iterdir())))
            folder.mkdir()
            for name in files.keys() - {"log"}:
                write(folder / name, files[name])
            outputs.append(Output(folder, files.get("log", ""), ranks))
        return Comparison(*outputs, **options).divergence()

    return run


def changed(array, index, by):
    copy = array.copy()
    copy[index] += by
    return copy


def table(heading, *columns, separator=","):
    return "\n".join([heading, *(separator.join(map(str, row)) for row in zip(*columns, strict=True))])


@pytest.mark.parametrize("name", ["out.h5", "out.nc"])
def test_the_field_step_and_place_are_named_also_across_pieces(compare, monkeypatch, name):
    monkeypatch.setattr(measuring, "_PIECE", 300)
    other = {"step": STEPS, "heat": HISTORY * (1 + 2e-16), "tracer": changed(HISTORY, np.s_[13:, 500], 3e-4)}
    found = compare({name: {"step": STEPS, "heat": HISTORY, "tracer": HISTORY}}, {name: other})
    assert difference_words(found) == (
        f"tracer in {name} differs from step 13, first at index 500, on the edges between the 2 ranks, by 0.0001"
    )
    assert [(each.field, each.verdict) for each in found.fields[1:]] == [("heat", "round_off")]


SHUFFLED = np.random.default_rng(0).permutation(1000)
CHAOS = HISTORY + np.minimum(1e-16 * 10.0 ** (STEPS[:, None] * 0.8), 1) * np.cos(np.arange(1000))
ATOMS = WAVE, WAVE**2, WAVE**3


def solver_log(rate):
    return "\n".join(f"iteration {at} residual {rate**at:.6e}" for at in range(int(-18 / np.log(rate))))


def with_last_lines(*lines):
    return [{"log": table("step e", STEPS, WAVE[:20], separator=" ") + f"\n{each}\n"} for each in lines]


CASES = {
    "a final result beside identical steps": (
        *with_last_lines("Final energy = -101.5", "Final energy = -104.5"),
        "cannot_tell printed_result Final energy",
    ),
    "a final nan beside identical steps": (
        *with_last_lines("checksum: 12.5", "checksum: nan"),
        "cannot_tell printed_result checksum",
    ),
    "a final result that differs by round-off": (
        *with_last_lines("Final energy = -101.50000001", "Final energy = -101.50000089"),
        "identical numbers",
    ),
    "a final timing and statistics": (
        *with_last_lines("Final time: 3.5\nNghost: 900.5 ave", "Final time: 1.5\nNghost: 450.5 ave"),
        "identical numbers",
    ),
    "nothing": (
        {"log": "done in 3.1 s", "empty": ""},
        {"log": "done in 2.2 s", "empty": ""},
        "cannot_tell nothing",
    ),
    "a missing file": ({"a.npy": WAVE, "b.npy": WAVE}, {"a.npy": WAVE}, "differs missing"),
    "a missing last snapshot": ({"u10.npy": WAVE, "u20.npy": WAVE}, {"u10.npy": WAVE}, "differs missing 20"),
    "another shape": ({"a.npy": WAVE}, {"a.npy": WAVE[1:]}, "differs shape"),
    "fewer steps": (
        *({"a.csv": table("step,e", STEPS[:n], WAVE[:n])} for n in (20, 15)),
        "differs length e 15",
    ),
    "a nan": ({"a.npy": WAVE}, {"a.npy": changed(WAVE, 3, np.nan)}, "differs not_a_number"),
    "a nan in both": (*[{"a.npy": changed(WAVE, 3, np.nan)}] * 2, "identical numbers"),
    "an empty cell": (
        {"a.csv": "step,e\n1,2.5\n2,2.6"},
        {"a.csv": "step,e\n1,2.5\n2,"},
        "differs not_a_number e 2",
    ),
    "a cell marked n/a": (
        {"a.csv": "step,e,t\n1,2.5,3.5\n2,2.6,3.5\n3,2.7,3.5"},
        {"a.csv": "step,e,t\n1,2.5,3.5\n2,n/a,3.5\n3,2.7,3.5"},
        "differs not_a_number e 2",
    ),
    "a line of units": (
        *({"a.csv": table("step,e\n-,eV", STEPS, e)} for e in (WAVE[:20], changed(WAVE[:20], 7, 1))),
        "differs numbers e 7",
    ),
    "decimal commas": (
        *(
            {"a.csv": table("step;e", STEPS, e, separator=";").replace(".", ",")}
            for e in (WAVE[:20] * (1 + 2e-16), changed(WAVE[:20], 7, 1))
        ),
        "differs numbers e 7",
    ),
    "a broken file": ({"a.h5": {"u": WAVE}}, {"a.h5": b"\x89HDF\r\n\x1a\n\0"}, "cannot_tell unreadable"),
    "unknown bytes": ({"a.bin": b"\0abc"}, {"a.bin": b"\0abd"}, "differs bytes"),
    "other words": ({"a.txt": "PASSED"}, {"a.txt": "FAILED"}, "differs bytes"),
    "one late output": ({"a.npy": WAVE}, {"a.npy": CHAOS[-1] - 0.19}, "cannot_tell numbers"),
    "chaos": (*({"a.h5": {"step": STEPS, "u": each}} for each in (HISTORY, CHAOS)), "round_off numbers u"),
    "chaos without steps": ({"a.npy": HISTORY}, {"a.npy": CHAOS}, "cannot_tell numbers"),
    "a fault beside chaos": (
        {"a.h5": {"step": STEPS, "u": HISTORY, "v": HISTORY}},
        {"a.h5": {"step": STEPS, "u": CHAOS, "v": changed(HISTORY, np.s_[18:], 1e-3)}},
        "differs numbers v 18",
    ),
    "a lost remainder": ({"a.npy": WAVE}, {"a.npy": changed(WAVE * (1 + 2e-16), -1, 1)}, "differs numbers"),
    "single precision in a double": (
        *({"a.npy": (WAVE * by).astype("f4").astype("f8")} for by in (1, 1 + 1e-7)),
        "round_off numbers",
    ),
    "a field named like a timing": (
        *({"a.h5": {"wind_speed": WAVE, "travel_time": u}} for u in (WAVE, changed(WAVE, 9, 1))),
        "differs numbers travel_time",
    ),
    "numbered fields": (
        *({"a.h5": {"u1": WAVE, "u2": u}} for u in (WAVE, changed(WAVE, 9, 1))),
        "differs numbers u2",
    ),
    "a result beside an equal mesh": (
        *({"mesh.npy": WAVE, "out.txt": f"count = {n}"} for n in (4950, 4851)),
        "differs numbers count",
    ),
    "a printed result beside an equal mesh": (
        *({"mesh.npy": WAVE, "log": f"sum = {n}"} for n in (4950.0, 4951.0)),
        "cannot_tell numbers sum",
    ),
    "a printed count beside an equal mesh": (
        *({"mesh.npy": WAVE, "log": f"Primes found: {n}"} for n in (78498, 61012)),
        "cannot_tell printed_count Primes found",
    ),
    "a printed count beside round-off": (
        *({"u.npy": WAVE * by, "log": f"solved in {n} iterations"} for by, n in ((1, 41), (1 + 2e-16, 43))),
        "round_off numbers",
    ),
    "a count of threads beside an equal mesh": (
        *({"mesh.npy": WAVE, "log": f"Using {n} OpenMP threads"} for n in (4, 8)),
        "identical numbers",
    ),
    "one rank's share": (
        *({"log": f"Local size: {n}\npi = 3.141592736923"} for n in (1001, 501)),
        "identical numbers",
    ),
    "a sum that was not reduced": (
        *({"log": f"Total particles: {n}\npi = 3.141592736923"} for n in (1000, 500)),
        "differs numbers Total particles",
    ),
    "a number with its unit": (
        *({"log": f"E = -12.5\nBand gap = {gap}eV in {gap}s"} for gap in (3.1415, 0.0021)),
        "cannot_tell numbers Band gap",
    ),
    "a percentage": (
        *({"log": f"E = -12.5\nAccuracy: {share}%"} for share in (97, 11)),
        "differs numbers Accuracy",
    ),
    "Fortran's stars": (
        *({"log": f"E = -12.5\nMax velocity = {v}"} for v in ("3.141593", "********")),
        "differs not_a_number Max velocity",
    ),
    "Fortran's D": (
        *({"a.dat": f"step e\n1 0.125000D+01\n2 0.125000D+0{n}"} for n in (1, 3)),
        "differs numbers e 2",
    ),
    "Fortran's exponent without a letter": (
        *({"log": f"E = -12.5\nFlux = 1.234567-{n}"} for n in (101, 104)),
        "cannot_tell numbers Flux",
    ),
    "a verdict in words": (
        *({"log": f"E = -12.5\nVerification = {word}"} for word in ("SUCCESSFUL", "UNSUCCESSFUL")),
        "differs words Verification",
    ),
    "one of several verdicts": (
        *({"log": f"E = -12.5\nTest 1 {word}\nTest 2 PASSED"} for word in ("PASSED", "FAILED")),
        "differs words Test",
    ),
    "a solver that takes a further round": (
        *({"log": "E = -12.5\n" + "SCF not converged\n" * n + "SCF converged"} for n in (0, 1)),
        "identical numbers",
    ),
    "a verdict with its reason": (
        *({"log": f"E = -12.5\nStatus = {word}"} for word in ("OK", "ERROR (3 mismatches)")),
        "differs words Status",
    ),
    "the verdict of a further rank": (
        *({"log": f"E = -12.5\n{more}rank 0: check PASSED"} for more in ("", "rank 1: check FAILED\n")),
        "differs words rank check",
    ),
    "a verdict before its name": (
        *({"log": f"E = -12.5\n{word} test_a\nPASSED test_b"} for word in ("PASSED", "FAILED")),
        "differs words test_a",
    ),
    "a failed check before one that passes": (
        *({"log": f"E = -12.5\nCheck: {word}\nCheck: PASSED"} for word in ("PASSED", "FAILED")),
        "differs words Check",
    ),
    "a harmless error beside a bare verdict": (
        *({"log": f"E = -12.5\n{more}OK"} for more in ("", "ERROR: could not open the display\n")),
        "identical numbers",
    ),
    "rates and shares below each step": (
        *(
            {"log": "".join(f"step {at} e={at / 7}\n" + f"MLUPS = {rate}\n" * ranks for at in range(9))}
            for ranks, rate in ((1, 3.5), (2, 6.1))
        ),
        "identical numbers",
    ),
    "a share of each process": (
        *({"log": f"E = -12.5\nParticles on each process: {n}"} for n in (4000, 2000)),
        "identical numbers",
    ),
    "a word that is no verdict": (
        *({"log": f"E = -12.5\nHalo exchange: {word}"} for word in ("skipped", "OK")),
        "identical numbers",
    ),
    "a local error that is no share": (
        *({"log": f"E = -12.5\nlocal energy = {e}"} for e in (0.33350017, 0.16649983)),
        "cannot_tell numbers local energy",
    ),
    "what ranks cost": (
        {"log": "E = -12.5\nSpeedup: 1.00x\nCommunication: 0%\nParallel efficiency: 100.0%"},
        {"log": "E = -12.5\nSpeedup: 1.87x\nCommunication: 12%\nParallel efficiency: 93.4%"},
        "identical numbers",
    ),
    "a back end in words": (
        *({"log": f"E = -12.5\nBack end: {word}"} for word in ("cpu", "cuda")),
        "identical numbers",
    ),
    "a sum that cancels": (
        *({"mesh.npy": WAVE, "log": f"max error = {n}"} for n in (1.25e-15, 3.5e-15)),
        "round_off numbers max error",
    ),
    "names with spaces and units": (
        *(
            {"a.csv": table("step,Total energy (eV),T", STEPS, e, WAVE[:20])}
            for e in (WAVE[:20], changed(WAVE[:20], 7, 1))
        ),
        "differs numbers Total energy (eV) 7",
    ),
    "steps that begin again": (
        *(
            {"log": table("Step E", [*STEPS, *STEPS], e, separator=" ")}
            for e in (WAVE[:40], changed(WAVE[:40], 27, 1))
        ),
        "differs numbers E 7",
    ),
    "rows by id": (
        *({"a.h5": {"id": order, "x": WAVE[order]}} for order in (np.arange(1000), SHUFFLED)),
        "identical numbers",
    ),
    "rows without ids": (
        *(
            {"a.csv": table("x,y,kind", WAVE[at], WAVE[at] ** 2, at % 3)}
            for at in (np.arange(1000), SHUFFLED)
        ),
        "identical numbers",
    ),
    "particles numbered anew": (
        *({"a.csv": table("id,x,y,z", ids, *ATOMS)} for ids in (range(1000), SHUFFLED)),
        "identical numbers",
    ),
    "a particle put back into its box": (
        *({"a.csv": table("id,x", range(1000), [x, *WAVE[1:]])} for x in (3.0625, 1.0625)),
        "identical numbers",
    ),
    "cells gathered in the wrong order": (
        *({"a.csv": table("cell,x,y,z", ids, *ATOMS)} for ids in (range(1000), [1, 0, *range(2, 1000)])),
        "differs numbers z",
    ),
    "dates, hosts, timings and ranks": (
        *(
            {
                f"run_{n}/out_{n}.h5": {"u": WAVE, "size": n, "walltime": n / 3, "host": f"node{n}"},
                "about.txt": f"written on {day} Jan {n} 10:0{n}:00 2027\nhost: {host}\nranks = {n}\ntime = {n / 7}",
                "log": f"{n} ranks on {host}, 2027-01-0{n}\nlocal rows {1000 // n}\nsolved in {n / 9} s",
            }
            for n, day, host in ((1, "Fri", "ada"), (2, "Sat", "bob"))
        ),
        "identical numbers",
    ),
    "a file for each rank": (
        {"u_0.npy": WAVE},
        {"u_0.npy": WAVE[:500], "u_1.npy": WAVE[500:]},
        "cannot_tell one_for_each_rank",
    ),
    "two paths of a solver": (
        {"x.npy": WAVE, "log": solver_log(0.5)},
        {"x.npy": WAVE + 2e-8, "log": solver_log(0.6)},
        "round_off numbers",
    ),
    "a solver's wrong solution": (
        {"x.npy": WAVE, "log": solver_log(0.5)},
        {"x.npy": WAVE + 1e-3, "log": solver_log(0.6)},
        "differs numbers",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_reason_field_and_step(compare, name):
    *sides, expected = CASES[name]
    found = compare(*sides)
    assert (
        " ".join(str(each) for each in (found.verdict, found.reason, found.field, found.step) if each)
        == expected
    )
    assert difference_words(found)


def test_a_real_attribute_is_a_field_and_a_whole_one_is_not(tmp_path):
    for name, energy, parts in (("a", 1.5, 1), ("b", 1.5, 4), ("c", 900.0, 1)):
        (tmp_path / name).mkdir()
        with h5py.File(tmp_path / name / "out.h5", "w") as file:
            file["u"] = WAVE
            file.attrs.update(
                energy=energy, parts=parts, started=time.time(), note="text", none=h5py.Empty("f")
            )
    found = [
        Comparison(Output(tmp_path / "a", ""), Output(tmp_path / name, "")).divergence() for name in "bc"
    ]
    assert [(each.verdict, each.field) for each in found] == [("identical", ""), ("cannot_tell", "energy")]


def test_a_printed_axis_is_no_difference():
    sides = (Output(Path("none"), f"block = {size}\nsum = 12.5", settings={"b": size}) for size in (32, 64))
    found = Comparison(*sides).divergence()
    assert (found.verdict, found.left_aside) == ("identical", ("block",))


def test_a_file_that_can_never_be_read_is_no_noise(compare):
    broken = {"u.npy": WAVE, "a.h5": b"\x89HDF\r\n\x1a\n\0"}
    found = compare(broken, broken, noisy=compare(broken, broken).noisy)
    assert (found.verdict, found.reason) == ("cannot_tell", "unreadable")


def test_tolerances_decide_by_field_and_zero_asks_for_identical_bits(compare):
    sides = {"a.h5": {"u": WAVE, "v": WAVE}}, {"a.h5": {"u": WAVE * (1 + 2e-16), "v": changed(WAVE, 3, 0.01)}}
    assert "within the tolerance" in difference_words(compare(*sides, tolerances={"v": 0.01}))
    found = compare(*sides, tolerances={"*": 0, "v": 0.01})
    assert (found.verdict, found.field) == ("differs", "u")


@pytest.mark.parametrize(("by", "expected"), [(1e-15, ("round_off", None)), (0.1, ("differs", 7777))])
def test_a_large_table_is_read_by_pandas(compare, monkeypatch, by, expected):
    monkeypatch.setattr(pairing, "_LARGEST_TEXT", 1000)
    energy = np.tile(WAVE, 12)
    found = compare(
        *({"a.csv": table("step,e", range(12000), e)} for e in (energy, changed(energy, np.s_[7777:], by)))
    )
    assert (found.verdict, found.step) == expected


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    dtype=st.sampled_from(["f4", "f8"]),
    growth=st.floats(0, 1),
    fault_at=st.none() | st.integers(1, 39),
    seed=st.integers(0, 1000),
)
def test_smooth_growth_is_round_off_and_a_jump_is_found_at_its_step(dtype, growth, fault_at, seed):
    random, steps = np.random.default_rng(seed), np.arange(40)
    sizes = np.minimum(np.finfo(dtype).eps * 10 ** (growth * steps), 1)
    is_visible = fault_at is not None and sizes[fault_at] < 1e-6
    if is_visible:
        sizes[fault_at:] = np.maximum(sizes[fault_at:], 0.01)
    one = random.uniform(1, 2, (40, 50))
    other = one + sizes[:, None] * random.normal(size=one.shape)
    with np.errstate(all="ignore"):
        gaps = measuring.gaps_between(*(Field("u", each.astype(dtype), steps) for each in (one, other)))
    verdict, first = onset(gaps)
    assert (verdict, first and first.step) == (("differs", fault_at) if is_visible else ("round_off", None))


TOKENS = [
    "step",
    "Step Time",
    "id x y z",
    "1",
    "2",
    "0.5",
    "-1e-999",
    "9e999",
    "nan",
    "s",
    ",",
    "#",
    "\n",
    "\n1 2\n",
]
TEXTS = st.lists(st.sampled_from(TOKENS), max_size=30).map(" ".join)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(TEXTS, TEXTS)
def test_any_two_logs_get_an_answer_and_equal_ones_never_differ(one, other):
    def verdict(*logs):
        return Comparison(*(Output(Path("no folder"), log) for log in logs)).divergence().verdict

    assert verdict(one, other)
    assert verdict(one, one) in ("identical", "cannot_tell")
