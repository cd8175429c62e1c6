name: CI

on:
  push:
    branches: [main]
    tags: ['v*']
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  check:
    name: Lint, test and install on Linux
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
        with:
          # The tour clones this repository.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: 24
      - uses: mamba-org/setup-micromamba@v3
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - run: .github/as-root .ci/run

  build-for-tests:
    name: Build for the tests on ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-26, macos-26-intel, windows-2025]
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: 24
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: node scripts/build.mjs --for-tests
      - uses: actions/upload-artifact@v7
        with:
          name: for-tests-${{ matrix.runner }}
          path: |
            target/test-addon/*.node
            binding.js
          if-no-files-found: error
          overwrite: true
      - if: runner.os != 'Linux'
        run: npm run test:rust

  # Every version of Node loads the same binary, as it does for users.
  test:
    name: Test on ${{ matrix.runner }}, Node ${{ matrix.node }}
    needs: build-for-tests
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-26, windows-2025]
        node: [20, 22, 24, 26]
        include:
          - { runner: macos-26-intel, node: 24 }
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: ${{ matrix.node }}
      - uses: actions/download-artifact@v8
        with:
          name: for-tests-${{ matrix.runner }}
      - run: npm ci --ignore-scripts
      - if: runner.os != 'Windows'
        uses: mamba-org/setup-micromamba@v3
      - name: Install the tools that the tests expect on macOS
        if: runner.os == 'macOS'
        run: |
          brew install gnu-tar openssl@3 pgbouncer postgresql@17
          for tools in gnu-tar/libexec/gnubin openssl@3/bin postgresql@17/bin; do
            echo "$(brew --prefix)/opt/$tools" >> "$GITHUB_PATH"
          done
      - if: runner.os != 'Linux'
        run: sh scripts/install-servers.sh && npx vitest run
      - if: runner.os == 'Linux'
        run: .github/as-root .ci/run suite

  build:
    name: Build and run ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        # Each Linux binary runs in an image with the C library that it promises to work with.
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04, image: 'almalinux:8' }
          - { target: x86_64-unknown-linux-musl, runner: ubuntu-24.04, image: 'node:20-alpine' }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm, image: 'almalinux:8' }
          - { target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm, image: 'node:20-alpine' }
          - { target: x86_64-apple-darwin, runner: macos-26-intel }
          - { target: aarch64-apple-darwin, runner: macos-26 }
          - { target: x86_64-pc-windows-msvc, runner: windows-2025 }
    env:
      TARGET: ${{ matrix.target }}
      IMAGE: ${{ matrix.image }}
      MACOSX_DEPLOYMENT_TARGET: '11.0'
      # Users need not have the Visual C++ runtime.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    steps:
      - uses: actions/checkout@v7
        with:
          # The tour clones this repository.
          fetch-depth: 0
      - uses: actions/setup-node@v7
        with:
          node-version: 24
      - run: rustup toolchain install 1.95 --profile minimal --target "$TARGET" && rustup default 1.95
      - name: Install zig
        if: matrix.image
        run: |
          python3 -m venv "$RUNNER_TEMP/zig"
          "$RUNNER_TEMP/zig/bin/pip" install ziglang==0.17.1 cargo-zigbuild==0.24.1
          echo "$RUNNER_TEMP/zig/bin" >> "$GITHUB_PATH"
      - run: node scripts/build.mjs --dist "$TARGET"
      - name: Check what the binary needs
        if: matrix.image
        run: node scripts/check-binary.mjs
      - name: Run the binary in its image
        if: matrix.image
        run: |
          docker run --rm --volume "$PWD:/repo" --workdir /repo "$IMAGE" sh -ec '
            if command -v apk; then apk add git; else dnf -y module enable nodejs:20; dnf -y install git nodejs; fi
            git config --global --add safe.directory "*"
            node examples/tour.mjs
            node __test__/package/hosts.mjs'
      - name: Run the binary
        if: ${{ !endsWith(matrix.target, 'musl') }}
        run: |
          node examples/tour.mjs
          TEST_BINARY="$(echo ./*.node)" npx vitest run __test__/package
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: |
            *.node
            binding.js
          if-no-files-found: error
          overwrite: true

  publish:
    name: Publish
    if: github.ref_type == 'tag'
    needs: [check, test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 24
      - name: Check that the tag names this version
        run: test "$GITHUB_REF_NAME" = "v$(node --print 'require("./package.json").version')"
      - uses: actions/download-artifact@v8
        with:
          pattern: '{x86_64,aarch64}-*'
          path: target/artifacts
      - run: cp target/artifacts/*/*.node target/artifacts/x86_64-unknown-linux-gnu/binding.js .
      - run: npm ci --ignore-scripts
      - run: node scripts/stage.mjs --complete
      # npm trusts this workflow by its name, so there is no token. That needs npm 11.5, which comes with Node 24.
      - run: node scripts/publish.mjs
