name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ['v*']

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal --component rustfmt,clippy && rustup default 1.95
      - run: .ci/run

  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      # This builds each crate from its own package, which takes too long to be part of the tests.
      # The test crate reads files of the checkout, so it cannot build from a package of its own.
      - run: cargo package --locked --workspace --exclude npmtail-tests

  archive:
    if: startsWith(github.ref, 'refs/tags/')
    needs: [test, package]
    strategy:
      matrix:
        # An older system's C library lets the binary run on more machines.
        runner: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: scripts/release.sh
      - run: scripts/check-release.sh target/release/npmtail
      - uses: actions/upload-artifact@v4
        with:
          name: npmtail-${{ matrix.runner }}
          path: target/dist/
          if-no-files-found: error
