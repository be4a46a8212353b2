import threading
from functools import partial

import pytest

from vocoder.jobs.pipeline import reading_ahead, writing_behind


def test_reading_runs_ahead_by_its_depth_and_no_further():
    made = []
    ahead = threading.Event()

    def items():
        for number in range(10):
            made.append(number)
            if number == 2:
                ahead.set()
            yield number

    with reading_ahead(items(), 2) as numbers:
        assert next(numbers) == 0
        assert ahead.wait(30)
        assert made == [0, 1, 2]
        assert list(numbers) == list(range(1, 10))


def test_a_reading_error_arrives_in_its_place():
    with reading_ahead((6 // number for number in (3, 2, 0, 1)), 3) as numbers:
        assert [next(numbers), next(numbers)] == [2, 3]
        with pytest.raises(ZeroDivisionError):
            next(numbers)


def test_writing_overlaps_the_caller_in_order_and_within_its_depth():
    written = []
    go = threading.Event()
    with writing_behind(2) as defer:
        defer(lambda: written.append(go.wait(30)))
        go.set()
        for number in range(20):
            defer(partial(written.append, number))
            assert len(written) >= number
    assert written == [True, *range(20)]


def test_the_last_write_can_fail_the_block():
    with pytest.raises(ZeroDivisionError), writing_behind() as defer:
        defer(lambda: 1 / 0)


def test_a_failure_still_writes_what_came_before():
    written = []
    with pytest.raises(KeyError), writing_behind(5) as defer:
        for number in range(5):
            defer(partial(written.append, number))
        raise KeyError
    assert written == [0, 1, 2, 3, 4]
