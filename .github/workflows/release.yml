name: Release

# A tag such as v0.1.0 drafts a release. A run by hand only builds the wheels and archives.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # A binary needs a glibc as new as the one it was linked with. These are built in a container
          # with 2.28, which clusters on RHEL 8 have.
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-gnu, manylinux: "2_28" }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, manylinux: "2_28" }
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
          # The C runtime is linked in, so that users need not install it.
          - { os: windows-2022, target: x86_64-pc-windows-msvc, flags: -C target-feature=+crt-static }
    runs-on: ${{ matrix.os }}
    env:
      TARGET: ${{ matrix.target }}
      RUSTFLAGS: ${{ matrix.flags }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      # The feature `cuda` stays off: no GPU has run it, and it serves one version of NVIDIA's
      # libraries, which a wheel could not bring along.
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          maturin-version: v1.17.3
          rust-toolchain: "1.100"
          target: ${{ matrix.target }}
          manylinux: ${{ matrix.manylinux }}
          args: --release --out dist
      - name: Install it
        run: python -m pip install --no-index --target staged dist/*.whl
      - name: Hold the kernels to their reference, then train and predict
        run: |
          staged/bin/onecycle bench --arch resnet18 --size 32 --phase unfrozen --verify
          staged/bin/onecycle bench --arch dinov2-small --size 56 --batch-size 4 --verify
          staged/bin/onecycle train --config demo --set model.weights=none
          staged/bin/onecycle predict demo-data/images > predictions.csv
      - name: Pack the same binary for those without Python
        run: |
          name="onecycle-$TARGET"
          mkdir "$name"
          cp -R staged/bin/* README.md LICENSE docs "$name"
          if [ "$RUNNER_OS" = Windows ]; then
            7z a "dist/$name.zip" "$name"
          else
            tar -czf "dist/$name.tar.gz" "$name"
          fi
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: dist/*

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum onecycle-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes onecycle-* SHA256SUMS
