"""The lease on an OUT in a store, raced for on real servers."""

import json
import threading
import time

import pytest

from beam_jobs import BuildError
from beam_jobs.workdir import lock
from readers import io
from tests.readers.conftest import proxy as proxy
from tests.readers.conftest import scheme as scheme
from tests.readers.conftest import url as url

# SeaweedFS makes writers of one object wait their turn, for seconds each.
RIVALS = 4


def lease_path(out):
    return f"{out}/{lock.WORK_FOLDER}/{lock.LOCK_FILE}"


def hold(out):
    return lock.hold_out(out, f"{out}/{lock.WORK_FOLDER}")


def leave_lease(out, age_s):
    lease = {"host": "elsewhere", "pid": 1, "token": "theirs", "renewed": time.time() - age_s}
    io.write_bytes(lease_path(out), json.dumps(lease).encode())
    return lease


def lease_on(out):
    return json.loads(io.read_bytes(lease_path(out)))


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def holders_after_a_race(out):
    all_tried = threading.Barrier(RIVALS, timeout=60)

    def compete(_):
        try:
            with hold(out):
                all_tried.wait()
            return 1
        except BuildError as error:
            assert "Another build is writing" in str(error)
            all_tried.wait()
            return 0

    return sum(io.in_parallel(compete, range(RIVALS)))


@pytest.mark.parametrize("is_lapsed", [False, True])
@pytest.mark.parametrize("gap_s", [0, 0.05])
def test_one_of_many_rivals_gets_the_lease(url, monkeypatch, is_lapsed, gap_s):
    """All find OUT free. Then they write at once, or each after the last has read its own back."""
    all_read, write_if = threading.Barrier(RIVALS, timeout=60), io.write_if
    raced = threading.local()

    def racing(*arguments):
        if not vars(raced):
            raced.place = all_read.wait()
            time.sleep(raced.place * gap_s)
        return write_if(*arguments)

    monkeypatch.setattr(lock, "_RENEW_S", 600)
    monkeypatch.setattr(lock.storage, "write_if", racing)
    for number in range(2 if gap_s else 5):
        out = f"{url}/{number}"
        if is_lapsed:
            leave_lease(out, lock._LEASE_S + 1)
        assert holders_after_a_race(out) == 1
        assert io.stat(out) is None


def test_a_live_lease_is_named_and_left_alone(url):
    theirs = leave_lease(url, 1)
    with pytest.raises(BuildError, match="from elsewhere"), hold(url):
        pass
    assert lease_on(url) == theirs


def test_a_lock_file_that_holds_no_lease_is_taken_over(url):
    io.write_bytes(lease_path(url), b"Written by a job that takes no lock.")
    with hold(url):
        assert lease_on(url)["renewed"] > 0


def test_work_that_is_left_keeps_a_lapsed_lease(url):
    for _ in range(2):
        with hold(url):
            io.write_bytes(f"{url}/{lock.WORK_FOLDER}/packs/a.pack", b"x")
        assert lease_on(url)["renewed"] == 0


@pytest.mark.parametrize("has_work", [False, True])
@pytest.mark.parametrize("renews", [False, True])
def test_a_holder_that_lost_its_lease_leaves_the_new_one(url, proxy, monkeypatch, renews, has_work):
    monkeypatch.setattr(lock, "_RENEW_S", 0.05 if renews else 60)
    if has_work:
        io.write_bytes(f"{url}/{lock.WORK_FOLDER}/packs/a.pack", b"x")
    with pytest.raises(BuildError, match="lost its lease"), hold(url):
        proxy.seen.clear()
        theirs = leave_lease(url, 0)
        # A renewal that the store declines is followed by a read.
        wait_until(lambda: not renews or proxy.count("GET"))
    assert lease_on(url) == theirs


def test_a_write_whose_answer_is_lost_does_not_cost_the_lease(url, proxy, monkeypatch):
    def every_other_write(seen):
        writes = proxy.count("PUT") + proxy.count("POST")
        return "lose the answer" if seen.method in ("PUT", "POST") and writes % 2 else None

    monkeypatch.setattr(lock, "_RENEW_S", 0.05)
    proxy.fault_for = every_other_write
    with hold(url):
        first = lease_on(url)["renewed"]
        wait_until(lambda: len(proxy.faults) >= 3 and lease_on(url)["renewed"] > first)
    assert io.stat(url) is None
