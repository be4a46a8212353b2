"""Tests the listening page in Chromium, and `evaluate` against PESQ's package, which needs a C compiler.

It runs after tools/check.py, with that script's Python. Without a Chromium on PATH, apt installs one.
"""

import shutil
import sys

from check import install_from_debian, run

BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")


def find_browser() -> str | None:
    return next(filter(None, map(shutil.which, BROWSERS)), None)


if __name__ == "__main__":
    run(sys.executable, "-m", "uv", "pip", "install", "--quiet", "--editable", ".[scores]", "playwright")
    if not find_browser():
        install_from_debian("--no-install-recommends", BROWSERS[0])
    tests = ("tests/browser", "tests/evaluation/test_scores.py")
    run(sys.executable, "-m", "pytest", "-q", *tests, VOCODER_TEST_BROWSER=find_browser() or "")
