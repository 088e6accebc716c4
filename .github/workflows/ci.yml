name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        node: ['20.19', '24']
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      # Only the program, on the PATH. The tests make the environments that they need.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # Root is for the real node.
      - run: sudo env "PATH=$PATH" "GITHUB_ACTIONS=$GITHUB_ACTIONS" .ci/run
