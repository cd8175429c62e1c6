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
    name: Lint and test
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - run: bash .ci/run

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
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: x86_64-pc-windows-msvc, runner: windows-2022 }
    env:
      TARGET: ${{ matrix.target }}
      IMAGE: ${{ matrix.image }}
      MACOSX_DEPLOYMENT_TARGET: '11.0'
      # Users need not have the Visual C++ runtime.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    steps:
      - uses: actions/checkout@v4
        with:
          # The tour clones this repository.
          fetch-depth: 0
      - uses: actions/setup-node@v4
        with:
          node-version: 20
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
          npx vitest run __test__/package
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: |
            *.node
            binding.js
          if-no-files-found: error

  publish:
    name: Publish
    if: github.ref_type == 'tag'
    needs: [check, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - name: Check that the tag names this version
        run: test "$GITHUB_REF_NAME" = "v$(node --print 'require("./package.json").version')"
      - uses: actions/download-artifact@v4
        with:
          path: target/artifacts
      - run: cp target/artifacts/*/*.node target/artifacts/x86_64-unknown-linux-gnu/binding.js .
      - run: npm ci --ignore-scripts
      - run: node scripts/stage.mjs --complete
      - name: Publish the platforms, and then the package that depends on them
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          for folder in npm/*-*/ npm/main/; do
            (cd "$folder" && npm publish --provenance --access public)
          done
