name: CI

on:
  push:
    branches: [main]
  pull_request:

env:
  RUSTUP_TOOLCHAIN: "1.100"

permissions:
  contents: read

jobs:
  test:
    # The image has a C++ compiler, and Chrome with its driver.
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile default --no-self-update
      - name: Make room for the CUDA toolkit and the builds
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - uses: actions/cache@v6
        with:
          path: |
            ~/.cargo/registry
            ~/.cache/huggingface
            target
          key: ${{ runner.os }}-${{ env.RUSTUP_TOOLCHAIN }}-${{ hashFiles('Cargo.lock', '.ci/run') }}
      - run: bash .ci/run
