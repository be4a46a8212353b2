import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of third-party recordings, mels and trained weights that the repository does not hold."""
    folder = os.environ.get("VOCODER_TEST_DATA")
    if not folder:
        pytest.skip("VOCODER_TEST_DATA is not set")
    return Path(folder)
