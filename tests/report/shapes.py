"""A study of each shape that figures must cope with."""

import json
import random

from report.simulated import HOSTILE, SKIPPED, simulate

MIB = 2**20
SIZES = {"int8": 1, "float32": 4, "float64": 8}
LONG = "--a-long-option=with-a-long-value and a good many more words to follow it, " * 2


def overflow(root, limit=2**31, extra="", **options):
    text = f"""
        title: Copy overflow
        command: copy {{count}} {{dtype}} {{fields}}
        fidelity: mechanism
        matrix: {{dtype: [int8, float32, float64], fields: [1, 3]}}
        search: {{count: {{min: 1, max: 2**33}}}}
        quantities: {{bytes: count * fields * itemsize(dtype)}}
        {extra}
    """
    return simulate(
        root, text, lambda dtype, fields, count: count * fields * SIZES[dtype] >= limit, **options
    )


def grid(root, extra="", most=100, **options):
    text = f"""
        command: run {{mode}} {{n}} {{m}}
        fidelity: original
        matrix: {{mode: [fast, safe, absent], n: [1, 2, 4, 8, 16, 32], m: [1, 2, 4, 8, 16]}}
        limits: {{memory: 1GiB}}
        when: {{if: mode == "safe", fidelity: control}}
        {extra}
    """

    def behave(mode, n, m):
        if mode == "absent":
            return SKIPPED if n > 1 else None
        return {"exit": int(mode == "fast" and n * m >= most), "peak_memory": (40 + 10 * n) * MIB}

    return simulate(root, text, behave, **options)


def flaky(root, **options):
    chance = random.Random(1).random
    text = "{command: run, matrix: {mode: [racy, locked], n: [1, 2, 4, 8, 16]}, repeats: 20}"
    return simulate(root, text, lambda mode, n: mode == "racy" and chance() < (n - 1) / 12, **options)


def searched(root, fails, **options):
    return simulate(
        root, "{command: 'run {n}', search: {n: {min: 1, max: 2**20}}, repeats: 3}", fails, **options
    )


def band(root, **options):
    chance = random.Random(2).random
    return searched(root, lambda n: n >= 5000 and chance() < 0.5, **options)


def irregular(root, **options):
    return searched(root, lambda n: n % 8 != 0, **options)


def window(root, **options):
    return searched(root, lambda n: 4096 <= n <= 2**18, **options)


def leak(root, **options):
    def behave(variant):
        steps = list(range(1, 101))
        memory = [(50 + 2 * step * (variant == "leaky")) * MIB for step in steps]
        return {
            "series": {"seconds": steps, "step": steps, "memory": memory},
            "steps": 100,
            "peak_memory": memory[-1],
        }

    text = "{command: run, matrix: {variant: [leaky, tidy]}, leaks: true, limits: {memory: 1GiB}}"
    return simulate(root, text, behave, **options)


def one_row(root, **options):
    return simulate(root, "command: run", lambda: True, **options)


def many_rows(root, **options):
    names = json.dumps([f"kernel {index:03} of the suite" for index in range(200)])
    text = f"{{command: run, matrix: {{kernel: {names}, n: [1, 2, 3]}}}}"
    return simulate(root, text, lambda kernel, n: n > int(kernel[7:10]) % 4, **options)


def many_searches(root, **options):
    text = "{command: 'run {n}', matrix: {k: {min: 1, max: 200}}, search: {n: {min: 0, max: 7}}}"
    return simulate(root, text, lambda k, n: n > k // 40, **options)


def long_labels(root, style="", **options):
    text = f"""
        command: run {{n}}
        matrix:
          flags: {json.dumps([f"{LONG}{index}{LONG}" for index in range(3)])}
          n: [1000000, 10000000, 100000000, 1000000000]
        metrics: {{t: {{pattern: 't=(.+)', unit: ms}}}}
        figures: {{labels: {{n: "{LONG}", t: "{LONG}"}}, {style}}}
    """
    return simulate(root, text, lambda flags, n: {"exit": int(n > 10**8), "output": f"t={n / 7}"}, **options)


def hostile(root, **options):
    text = f"""
        title: {json.dumps(" ".join(HOSTILE))}
        source: "javascript:alert(1)"
        command: run {{v}} {{n}}
        matrix: {{v: {json.dumps(HOSTILE)}, n: [1, 2]}}
        figures: {{labels: {{n: 'Size $\\bad{{ (50%)'}}}}
    """
    output = "</script><img src=x onerror=alert(1)><!--\n```\n\x1b[31m{{ 7*7 }}\x00\n"
    return simulate(root, text, lambda v, n: {"exit": n - 1, "output": output}, **options)


def versions(root, **options):
    text = "{command: 'run {release}', search: {release: ['1.9', '1.10', '1.11', '2.0.1']}}"
    return simulate(root, text, lambda release: release in ("1.11", "2.0.1"), **options)


def dense(root, **options):
    text = "{command: run, matrix: {n: {min: 1, max: 1000}, m: {min: 1, max: 10}}}"
    return simulate(
        root, text, lambda n, m: {"exit": int(n * m > 5000), "output": f"made {n * m} items\n"}, **options
    )
