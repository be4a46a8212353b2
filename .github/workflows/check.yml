name: Check

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    container: python:3.12-bookworm # the fake GPUs come from Debian's mirror
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  installed:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install .
      - if: runner.os == 'macOS'
        run: brew install vulkan-loader molten-vk
      - name: Use the command line
        working-directory: ${{ runner.temp }}
        run: |
          vocoder devices
          vocoder demo
          vocoder resynth demo.wav -m starter
          vocoder compare -m starter
          vocoder compare --kernels
          vocoder bench -m starter --seconds 0.2 --json
      - if: runner.os == 'Windows'
        run: python tools/gpus/windows.py
