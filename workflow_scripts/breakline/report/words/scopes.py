"""The fewest words that tell some rows from the others."""

from collections.abc import Sequence

from breakline.engine.answers.answer import Answer
from breakline.model.boundaries import Row, Value
from breakline.report.words.wording import shown

_MOST_VALUES = 4
Scope = dict[str, list[Value]]


def scope_of(answer: Answer, chosen: Sequence[Row]) -> Scope | None:
    """It holds for those rows that ran which have the values of a chosen one. None if no short list does."""
    axes = [axis for axis in answer.matrix.row_axes if all(axis in row for row in chosen)]
    keys = {tuple(row[axis] for axis in axes) for row in chosen}
    others = [row for row in answer.measured_rows if tuple(row[axis] for axis in axes) not in keys]
    scope = {axis: list(dict.fromkeys(row[axis] for row in chosen)) for axis in axes}

    def excludes_others(trial: Scope) -> bool:
        sets = {axis: set(values) for axis, values in trial.items()}
        return not any(all(row[axis] in values for axis, values in sets.items()) for row in others)

    if not excludes_others(scope):
        return None
    described = {key.partition("=")[0].strip() for key in answer.matrix.study.describe}

    def worth(axis: str) -> tuple[bool, bool, bool, int]:
        names_rows = axis in answer.matrix.naming_axes
        return len(scope[axis]) <= _MOST_VALUES, axis in described, names_rows, -axes.index(axis)

    for axis in sorted(axes, key=worth):
        if excludes_others(shorter := {name: values for name, values in scope.items() if name != axis}):
            scope = shorter
    return scope if all(len(values) <= _MOST_VALUES for values in scope.values()) else None


def name_of(answer: Answer, name: str) -> str:
    return answer.matrix.study.describe.get(name, name)


def scope_words(answer: Answer, scope: Scope, joint: str = " and ") -> str:
    phrases = {
        key.replace(" =", "=").replace("= ", "="): words
        for key, words in answer.matrix.study.describe.items()
    }

    def words(axis: str, values: list[Value]) -> str:
        if all(f"{axis}={value}" in phrases for value in values):
            return " or ".join(phrases[f"{axis}={value}"] for value in values)
        return f"{name_of(answer, axis)}={' or '.join(map(shown, values))}"

    return joint.join(words(axis, values) for axis, values in scope.items())
