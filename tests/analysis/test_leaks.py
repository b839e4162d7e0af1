import numpy as np
import pytest

from breakline.analysis.leaks import find_leaks, fit_leak, still_rising
from breakline.leak_words import describe_leak

MIB = 2**20


def harmless(kind, chance):
    x = np.arange(float(chance.integers(20, 256)))
    share, size = x / x[-1], chance.uniform(5, 500)
    shape = {
        "flat": 0 * x,
        "warm-up": size * (1 - np.exp(-share / chance.uniform(0.02, 0.4))),
        "plateau": size * np.minimum(share, chance.uniform(0.1, 0.85)),
        "sawtooth": size * ((share / chance.uniform(0.05, 0.7) + chance.uniform()) % 1),
        "one jump": size * (share > chance.uniform(0.1, 0.9)),
        "logarithm": size * np.log1p(x) / 5,
    }[kind]
    return x, MIB * (100 + shape + chance.normal(0, size * chance.uniform(0, 0.02), len(x)))


@pytest.mark.parametrize("kind", ["flat", "warm-up", "plateau", "sawtooth", "one jump", "logarithm"])
def test_at_most_one_false_alarm_in_a_hundred(kind):
    chance = np.random.default_rng(1)
    assert sum(fit_leak("memory", "step", *harmless(kind, chance)) is not None for _ in range(400)) <= 4


@pytest.mark.parametrize("stairs", [False, True])
def test_the_first_tenth_forecasts_within_ten_percent(stairs):
    chance = np.random.default_rng(2)
    errors, covered = [], 0
    for _ in range(200):
        fails_at, base, limit = chance.uniform(1e3, 1e7), 200 * MIB, 4096 * MIB
        x = np.linspace(0, fails_at / 10, chance.integers(40, 256))
        leaked = (limit - base) * x / fails_at
        leaked = leaked // (8 * MIB) * (8 * MIB) if stairs else leaked
        y = base * (1 - 0.7 * np.exp(-30 * x / x[-1])) + leaked + chance.normal(0, 3 * MIB, len(x))
        if leak := fit_leak("memory", "step", x, y, limit):
            assert not leak.speeding_up
            errors.append(abs(leak.forecast / fails_at - 1))
            covered += leak.forecast_interval[0] <= fails_at <= leak.forecast_interval[1]
    assert len(errors) >= 196
    assert max(errors) < 0.1
    assert covered >= 0.9 * len(errors)


def churn(x, chance, size):
    return size * MIB * chance.integers(0, 5, len(x)) / 4


@pytest.mark.parametrize("kind", ["flat", "warm-up", "plateau", "sawtooth", "one jump", "logarithm"])
def test_temporary_buffers_raise_no_false_alarm(kind):
    chance = np.random.default_rng(3)
    series = (harmless(kind, chance) for _ in range(400))
    leaks = (fit_leak("memory", "step", x, y + churn(x, chance, chance.uniform(1, 100))) for x, y in series)
    assert sum(leak is not None for leak in leaks) <= 4


def test_temporary_buffers_do_not_hide_a_leak():
    x = np.arange(200.0)
    leak = fit_leak("memory", "step", x, MIB * (20 + x / 2 + 8 * (x % 5)), 1024 * MIB)
    assert leak.forecast == pytest.approx(2 * (1024 - 20 - 32), rel=0.02)


def test_a_leak_that_speeds_up_is_forecast_only_as_a_bound():
    x = np.arange(200.0)
    leak = fit_leak("memory", "step", x, 2500 * x**2 + 10 * MIB, 1024 * MIB)
    assert leak.speeding_up
    assert leak.forecast_interval[0] < 652 < leak.forecast
    assert "speeding up" in describe_leak(leak)


@pytest.mark.parametrize(("stairs", "rising"), [((9, 23, 53, 103, 164, 178), ["memory"]), ((9, 23, 53), [])])
def test_a_late_rise_is_noticed(stairs, rising):
    memory = [MIB * (30 + 20 * sum(tick >= stair for stair in stairs)) for tick in range(200)]
    assert still_rising({"seconds": list(range(200)), "memory": memory}) == rising


def test_a_step_that_starts_again_does_not_hide_a_leak():
    ticks = range(200)
    series = {
        "seconds": list(ticks),
        "step": [tick % 20 for tick in ticks],
        "memory": [(50 + tick // 20 * 20) * MIB for tick in ticks],
    }
    assert [leak.per for leak in find_leaks(series, {})] == ["second"]


@pytest.mark.slow
def test_real_leaks_are_found_and_forecast(quick, workflow):
    workflow.write(
        "steps.py",
        """
        import os, sys, time
        case, held = sys.argv[1], []
        for step in range(1, 101):
            if case != "descriptors":
                held.append(b"x" * (1 << 20))
            else:
                held.append(os.dup(1))
            if case == "sawtooth" and step % 20 == 0 or case == "plateau" and step > 30 and held.pop():
                held = held if case == "plateau" else []
            print(f"step={step}")
            time.sleep(0.02)
    """,
    )
    result = quick("""
        command: ulimit -n 1000; python steps.py {case}
        matrix: {case: [memory, descriptors, sawtooth, plateau]}
        progress: 'step=(\\d+)'
        leaks: true
        limits: {memory: 1GiB}
    """)
    assert result.column("outcome") == ["leak", "leak", "pass", "pass"]
    memory, descriptors = result.findings["leaks"]
    assert (memory["resource"], descriptors["resource"]) == ("memory", "descriptors")
    assert memory["forecast"] == pytest.approx(1010, rel=0.1)
    assert descriptors["forecast"] == pytest.approx(997, rel=0.1)
