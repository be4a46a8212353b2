"""How many cores this process is meant to use."""

import math
import os
from contextlib import suppress
from pathlib import Path

MAX_THREADS = 1024
CGROUP = Path("/sys/fs/cgroup")
# A container's quota and its period, in each version of Linux's control groups.
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


def usable_cores() -> int:
    """The least that the affinity mask, a container's quota and OMP_NUM_THREADS allow."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = []
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such control group, or the word "max"
            quota, period = map(int, " ".join((CGROUP / name).read_text() for name in names).split())
            limits.append(math.ceil(quota / period))
    with suppress(ValueError):  # OpenMP takes a list, with a count for each level of nesting
        limits.append(int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]))
    return min([cores, *(limit for limit in limits if limit > 0)])
