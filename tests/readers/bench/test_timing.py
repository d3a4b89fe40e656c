import itertools

import pytest

from readers.bench import timing
from readers.bench.results import Measured, Results, advise


class Clock:
    now = 0.0

    def __call__(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def taking(self, *seconds):
        """Batches of 10 that take these times in turn."""
        for each in itertools.cycle(seconds):
            self.sleep(each)
            yield 10


def test_batches_made_three_at_once_give_the_rate_of_the_long_run():
    clock = Clock()
    assert timing.rate(clock.taking(0.3, 0, 0), 1, 3, clock) == pytest.approx(100)


@pytest.mark.parametrize(
    ("waits_s", "share"), [([0.001], 0), ([0.301], 0.75), ([0.001, 0.001, 0.001, 0.101], 0.2)]
)
def test_the_share_of_waiting_leaves_out_the_call_and_the_overrun_of_a_sleep(waits_s, share):
    clock = Clock()
    batches = ({timing.MADE: clock() - 0.001} for _ in clock.taking(*waits_s))
    times = timing.train(batches, 0.1, 8, clock, lambda seconds: clock.sleep(seconds + 0.02))
    assert timing.wait_fraction(times, 0.1, 0.05) == pytest.approx(share, abs=1e-9)
    assert timing.handover_s(times) == pytest.approx(0.001)


def test_a_reader_that_is_slower_than_the_step_is_never_said_to_keep_up():
    always_ready = [timing.Step(asked=1, made=0, got=1, ended=2)]
    assert timing.wait_fraction(always_ready, 0.1, 0.4) == pytest.approx(0.75)


def results(slowest, wait_fraction):
    stages = {"read": 900, "parse": 900, "decode": 900, "batch": 900} | {slowest: 100}
    measured = Measured(100, stages, wait_fraction)
    return Results("train", 10, 25, 2, 1000, 10**6, measured, measured)


IMAGES = {"kind": "image", "compression": "gzip", "features": {"image": {"formats": ["png"]}}}


@pytest.mark.parametrize(
    ("slowest", "is_remote", "words"),
    [
        ("decode", False, ["cache=True", "image.encoding=jpeg", "at least 8, not 2"]),
        ("read", False, ["shards.compression=none"]),
        ("read", True, ["local disk"]),
        ("parse", False, ["larger batches"]),
    ],
)
def test_the_advice_fits_the_slowest_stage(slowest, is_remote, words):
    advice = " ".join(advise(results(slowest, 0.75), IMAGES, is_remote))
    assert all(word in advice for word in words)
    assert not advise(results(slowest, 0.01), IMAGES, is_remote)


def test_the_idle_share_adds_the_hand_over_to_the_wait():
    found = results("decode", 0.5)  # A step of 25 ms, and as long a wait.
    found.tuned.handover_ms = 50
    assert found.idle_fraction == pytest.approx(75 / 100)
