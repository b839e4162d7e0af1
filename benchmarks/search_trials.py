"""How often searches are right on simulated programs, and at what cost.

.venv/bin/python benchmarks/search_trials.py [--runs 100] [--effort normal] [--parallel 1] [--only WORD]
"""

import argparse
import random
import re
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from statistics import mean

from node_hours import MEMORY_LIMIT, supervised_by
from untidy_programs import KINDS, Grade, Program

import breakline
from breakline.api import functions
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.model.records import End
from breakline.study.trials import Trial

SECONDS = {"linear": lambda n: 2 + abs(n) / 16 if isinstance(n, int | float) else 2, "hour": lambda _: 3600}


def with_memory(end: End, n: int, limit: int) -> End:
    """Let the peak grow in step with `n`, and meet the memory limit at that value."""
    if end.returned.outcome.is_failure:
        return replace(end, returned=Diagnosis(Outcome.OOM), peak_memory=MEMORY_LIMIT)
    return replace(end, peak_memory=min(round(MEMORY_LIMIT * n / (limit - 0.5)), MEMORY_LIMIT))


def with_message(end: End, n: int, limit: int) -> End:
    """Let a failure name what it needs, and the room that is used up at that value."""
    if not end.returned.outcome.is_failure:
        return end
    said = f"needs {24 * (n if n >= limit else n + limit)} entries, but has only {24 * limit - 1}"
    return replace(end, returned=Diagnosis(Outcome.ERROR, said, quoted=said))


HINTS = {"memory": with_memory, "message": with_message}


def find_taking_time(
    program: Program, cost: str, share: float = 1, hint: str | None = None, **options: object
) -> breakline.Result:
    """Stand in for the supervisor. A failure strikes after that share of a pass, or as the program says."""
    call = functions._FunctionRunner._call

    def supervised(runner: object, trial: Trial) -> tuple[End, str]:
        (end, log), n = call(runner, trial), trial.values["n"]
        seconds = SECONDS[cost](float(n) if "n" in trial.matrix.numeric else n)
        if end.returned.outcome.is_failure:
            seconds *= program.strikes(n) if program.strikes else share
        if seconds > trial.early_end.seconds:
            return End(seconds=trial.early_end.seconds, ended_early=True), ""
        # Only a failure that strikes, and not a wrong result, lets trials be ended early.
        if end.returned.outcome is Outcome.WRONG:
            end = replace(end, returned=Diagnosis(Outcome.CRASH))
        if hint:
            end = HINTS[hint](end, n, program.limit)
        return replace(end, seconds=seconds), log

    with supervised_by(supervised):
        return breakline.find(program.run, **program.study, **options)


def is_true_as_far_as_tried(program: Program, result: breakline.Result, again: Program) -> bool:
    """Of an answer that stops short of the top: a search of only that much of the range gives the same."""
    axis = program.study["search"]["n"]
    if not isinstance(axis, dict) or "was tried, to save time" not in " ".join(result.thresholds["note"]):
        return False
    study = program.study | {"search": {"n": axis | {"max": result.trials["n"].max()}}}
    full = breakline.find(again.run, **study, effort="thorough")

    def claims(of: breakline.Result) -> list[object]:
        lines = of.thresholds.to_dict("records")
        return [each["fails_when"] or (each["status"], each["fails_at"]) for each in lines]

    return claims(full) == claims(result)


def says_only_short_runs(result: breakline.Result, window: tuple[int, int]) -> bool:
    """Tell whether the headline leaves late failures open throughout the window."""
    said = re.search(r"only short runs between n=([\d,]+) and ([\d,]*\d)", result.headline)
    low, high = (int(each.replace(",", "")) for each in said.groups()) if said else (0, 0)
    return low < window[0] and window[1] < high


def search(options: argparse.Namespace, title: str, seed: int) -> tuple[Grade, int]:
    program = KINDS[title](random.Random(f"{options.seed} {title} {seed}"))
    care = {"effort": options.effort, "parallel": options.parallel}
    if options.cost:
        result = find_taking_time(program, options.cost, options.strikes, options.hint, **care)
    else:
        result = breakline.find(program.run, **program.study, **care)
    table = result.thresholds.astype(object)
    lines = table.where(table.notna(), None).to_dict("records")
    grade = program.grade(lines)
    again = KINDS[title](random.Random(f"{options.seed} {title} {seed}"))
    if grade == "wrong" and options.cost and is_true_as_far_as_tried(program, result, again):
        grade = "vague"
    if grade == "wrong" and program.late_window and says_only_short_runs(result, program.late_window):
        grade = "vague"
    if options.verbose and grade != "right":
        print(f"{title}, search {seed}, {grade}: {result.summary}")
    return grade, len(result.trials)


def report(title: str, results: list[tuple[Grade, int]]) -> None:
    grades, trials = Counter(grade for grade, _ in results), [count for _, count in results]
    shares = " | ".join(f"{grades[grade] / len(results):.1%}" for grade in ("right", "wrong"))
    print(f"| {title} | {shares} | {mean(trials):.1f} | {max(trials)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="searches of each kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--parallel", type=int, default=1)
    parser.add_argument("--cost", choices=SECONDS, help="a pass takes 2 + n/16 seconds, or an hour")
    parser.add_argument("--strikes", type=float, default=1, help="failures strike after this share of a pass")
    parser.add_argument("--hint", choices=HINTS, help="with --cost, this foretells a limit")
    parser.add_argument("--only", default="", help="the kinds whose title has this")
    parser.add_argument("--verbose", action="store_true", help="show each answer that is not right")
    options = parser.parse_args()
    print("| The program | Right | Confidently wrong | Mean trials | Most |\n|---|---|---|---|---|")
    every = []
    with ProcessPoolExecutor() as pool:
        for title in (title for title in KINDS if options.only in title):
            if options.hint and not KINDS[title](random.Random(0)).limit:
                continue
            report(title, results := list(pool.map(partial(search, options, title), range(options.runs))))
            every += results
    report("All", every)


if __name__ == "__main__":
    main()
