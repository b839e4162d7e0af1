"""What all kinds share: the interface, narrowing, and the sameness of failures."""

import copy
import json
import random
from itertools import pairwise

import pytest

from breakline import find, load
from breakline.engine.answers.answer import Answer
from breakline.kinds.inquiry import Inquiry, inquiry_of
from breakline.model.outcomes import Outcome
from breakline.report.presenter import Presenter, presenter_of
from breakline.results.findings_file import findings_json
from breakline.search import narrowing
from breakline.search.sameness import Failure
from breakline.search.space import Space
from breakline.study.kinds import KINDS

STUDIES = {
    "suspects": {"suspects": {"v": [f"1.{minor}.0" for minor in range(99)]}, "matrix": {"n": [1000]}},
    "shrink": {"shrink": {"n": "1..9999"}},
    "versions": {"search": {"v": ["1.0.0", "1.1.0", "1.2.0", "1.3.0"], "n": "1..9999"}},
    "frontier": {"search": {"m": "1..99", "n": "1..9999"}},
    "cliff": {"search": {"n": "1..9999"}, "cliff": "t"},
    "threshold": {"search": {"n": "1..9999"}},
    "grid with a cliff": {"matrix": {"n": [2**power for power in range(5, 14)]}, "cliff": "t"},
    "grid": {"matrix": {"n": [10, 100, 1000]}},
}


def program(kind):
    def run(n, m=1, v="1.2.0"):
        is_bad = n * m > 700 and ("1.2.0" in v if kind == "suspects" else v >= "1.2.0")
        return {"t": 9 if is_bad else 1} if "cliff" in kind else not is_bad

    return run


def result_of(kind, workflow, **more):
    if kind != "reduce":
        return find(program(kind), **STUDIES[kind], **more)
    workflow.write("in.deck", "".join(f"{word} = 1\n" for word in "abcdefghijklmnopqrstuvwxyz"))
    study = {"command": "! { grep -q ^f in.deck && grep -q ^t in.deck; }", "reduce": ["in.deck"], **more}
    return load(workflow.quick(json.dumps(study)).folder)


@pytest.mark.parametrize("kind", KINDS)
def test_an_answer_changes_no_store_and_needs_no_procedure(kind, workflow, monkeypatch):
    result = result_of(kind, workflow)
    store = result._answer.inquiry.store
    before = copy.copy(list(store.trials()))
    assert store.matrix.kind == kind and isinstance(inquiry_of(store), Inquiry)
    monkeypatch.setattr(type(inquiry_of(store).row(store.matrix.rows[0])), "wanted", None)
    monkeypatch.setattr(narrowing.Line, "at", None)
    answer = Answer(store)
    assert isinstance(presenter_of(answer), Presenter)
    assert findings_json(answer) == findings_json(result._answer) and result.ok
    assert any(each.outcome.is_failure for each in answer.trials)
    assert list(store.trials()) == before and ("slow" not in {each.outcome for each in before})


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "grid" not in kind])
@pytest.mark.parametrize("trials", [3, 8, 14])
def test_a_budget_that_ends_early_claims_nothing_false(kind, workflow, trials):
    result = result_of(kind, workflow, budget={"trials": trials})
    assert len(result.trials) == trials and "incomplete" in result.headline


@pytest.mark.parametrize("seed", range(40))
def test_a_bracket_ends_at_the_nearest_values_that_can_be_tested(seed):
    rng = random.Random(seed)
    period, limit, gap = rng.choice([1, 3, 7, 64, 100]), rng.randrange(500, 90_000), rng.randrange(3)

    def verdict(n):
        return None if n % period or (gap and limit - 40 < n < limit + 40) else n > limit

    line = narrowing.Line(narrowing.Testable(Space(0, 10**5)), verdict)
    start = line.any_position()
    low, high = line.narrow(line.outermost(start, 0), line.outermost(start, 10**5))
    assert low <= limit < high
    assert [n for n in range(low, high + 1) if verdict(n) is not None] == [low, high]


@pytest.mark.parametrize("seed", range(20))
def test_the_gaps_that_are_left_are_as_narrow_as_asked(seed):
    rng = random.Random(seed)
    known, widest = [rng.uniform(0, 30) for _ in range(rng.randint(2, 6))], rng.uniform(0.3, 4)
    every = sorted([*known, *narrowing.octaves_to_try(known, lambda _: widest)])
    assert max(high - low for low, high in pairwise(every)) <= widest + 0.01


@pytest.mark.parametrize(
    ("places", "is_same"),
    [({"MPI_Recv"}, True), (set(), True), ({"MPI_Barrier", "H5Fclose"}, False), ({"getrf"}, False)],
)
def test_hangs_are_the_same_if_their_ranks_wait_in_the_same_places(places, is_same):
    reported = Failure(Outcome.HANG, places=frozenset({"MPI_Barrier", "MPI_Recv"}))
    assert reported.is_same(Failure(Outcome.HANG, places=frozenset(places))) == is_same
