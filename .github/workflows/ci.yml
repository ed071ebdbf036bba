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
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            ~/.cache/huggingface
            target
          key: ${{ runner.os }}-${{ hashFiles('Cargo.lock') }}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile default --no-self-update
      - run: bash .ci/run
