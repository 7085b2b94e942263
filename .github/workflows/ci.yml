name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-latest
    # Debian 12, with the versions of PoCL, Oclgrind and GCC that accel is tested on.
    container: python:3.11-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  # The cpu backend on the other systems, with the runner's own C compiler and, on Windows, with Zig's too.
  systems:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {system: windows-latest, cc: gcc}
          - {system: windows-latest, cc: python -m ziglang cc}
          - {system: macos-latest, cc: clang}
          - {system: ubuntu-24.04-arm, cc: gcc}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    env:
      CC: ${{ matrix.cc }}
      PYTHONUTF8: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install --editable ".[cpu]" pytest pytest-xdist hypothesis psutil
      - run: accel devices
      - run: accel demo
      - run: >-
          python -m pytest -n auto --backend cpu tests/backends/test_conformance.py tests/backends/test_cpu_backend.py
          tests/backends/test_cpu_loader.py tests/language tests/primitives
