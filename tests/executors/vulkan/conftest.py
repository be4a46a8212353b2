import pytest

from vocoder.diagnostics.kernel_cases import CASES


@pytest.fixture(scope="session")
def case_named():
    """`index` picks among several cases with one name."""
    return lambda name, index=-1: [case for case in CASES if case.name == name][index]
