import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from breakline.study.templates import false_placeholders, placeholders, render

AWKWARD = st.text(alphabet=" \t'\"\\$`;&|()<>*?{}#~!a1é", max_size=8)


@pytest.mark.parametrize(
    "template",
    [
        "printf '[%s]' {v}",
        "printf '[%s]' '{v}'",
        'printf "[%s]" "{v}"',
        "printf %s \"$(printf '[%s]' {v})\"",
        "# it's a comment\nprintf '[%s]' {v}",
        "x='\\'; printf '[%s]' {v}",
        "cat <<'E' | tr -d '\\n'\n[{v}]\nE",
        "cat <<E | tr -d '\\n'\n[{v}]\nE",
        "cat >/dev/null <<E\nit's\nE\nprintf '[%s]' {v}",
    ],
)
@settings(derandomize=True, max_examples=40, deadline=None)
@given(value=AWKWARD)
def test_a_value_arrives_as_one_word_of_text(template, value):
    line = render(template, {"v": value}, shell=True)
    assert subprocess.run(["bash", "-c", line], capture_output=True, text=True).stdout == f"[{value}]"


def test_shell_braces_are_left_alone():
    line = (
        "echo ${HOME} ${n:-1} {1..3} {a,b} | awk '{print}' | awk '{print $1}'; find -exec rm {} +; { true; }"
    )
    assert placeholders(line) == set()
    assert render(line, {"n": 1}, shell=True) == line
    assert render("{{n}} {n}", {"n": 1}) == "{n} 1"


@pytest.mark.parametrize("typed", ["{n*8}", "{2**n}", "{n:05d}", "{ n }", "{(n + m) // 2}", "{n*0.5:.1f}"])
def test_a_formula_in_braces_is_noticed(typed):
    assert false_placeholders(f"app {{n}} --size={typed}", {"n", "m"}) == [typed]


@pytest.mark.parametrize(
    "typed", ["{n}", "{{n}}", "${n%.h5}", "${n:0}", "{n++}", "{1..3}", "{k*8}", "{n: 1}"]
)
def test_the_braces_of_other_languages_are_not(typed):
    assert false_placeholders(f"app {typed}", {"n"}) == []
