"""Every kind of inquiry copes with every awkward program. The benchmark measures the rates."""

import pytest
from awkward_programs import KINDS, PROGRAMS, attempt


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("title", PROGRAMS)
def test_the_answer_is_right(kind, title):
    grade, _, headline = attempt(kind, title, seed=0)
    assert grade == "right", headline
