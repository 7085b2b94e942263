name: Weekly

on:
  schedule:
    - cron: "17 3 * * 0"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  slow:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    timeout-minutes: 360
    env:
      # Each translation that the disk cache holds is made again, and the two are compared.
      ACCEL_CACHE_VERIFY: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run --all
