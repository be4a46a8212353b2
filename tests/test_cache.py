from concurrent.futures import ThreadPoolExecutor

from vocoder.common.folders import read_cache, write_cache


def test_concurrent_writers_never_leave_a_mixed_entry(empty_cache):
    contents = [bytes([index]) * 100_000 for index in range(4)]

    def write_and_read(index):
        write_cache("key", contents[index % 4])
        return read_cache("key")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(100))) <= set(contents)
    assert len(list(empty_cache.iterdir())) == 1
    assert read_cache("another key") is None
