name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}, ${{ matrix.releases }} releases
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.13", releases: newest }
          - { os: ubuntu-latest, python: "3.11", releases: oldest }
          - { os: ubuntu-24.04-arm, python: "3.12", releases: newest }
          - { os: macos-latest, python: "3.12", releases: newest }
          - { os: windows-latest, python: "3.12", releases: newest }
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - name: Hold the requirements to their floors
        if: matrix.releases == 'oldest'
        run: |
          .ci/floors > "$RUNNER_TEMP/floors.txt"
          echo "PIP_CONSTRAINT=$RUNNER_TEMP/floors.txt" >> "$GITHUB_ENV"
      - name: Install PyTorch without CUDA
        if: runner.os == 'Linux'
        run: pip install torch --index-url https://download.pytorch.org/whl/cpu
      - name: Test everything that needs no browser
        if: matrix.releases == 'newest'
        run: |
          pip install -e ".[dev]"
          pytest -m "not browser"
      - name: Test what needs no other framework, since those need newer releases
        if: matrix.releases == 'oldest'
        run: |
          pip install -e . pytest pytest-timeout hypothesis
          pytest -m "not browser"
