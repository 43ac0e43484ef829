name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        node: [20, 24]
    steps:
      # The tests build an earlier release from the history.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-node@v5
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      # The runner has Docker and no mongod on PATH, so the shared MongoDB and RabbitMQ come from Testcontainers.
      # Tests that kill or reconfigure a server start their own, which micromamba installs.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # Ubuntu's chromium package only installs a snap, and the runner already has Chrome.
      - run: command -v chromium || sudo ln -s "$(command -v google-chrome)" /usr/local/bin/chromium
      - run: .ci/run

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
      - run: docker build -f infra/Dockerfile -t kinroute .
      - run: docker run --rm kinroute --help
      - run: docker run --rm --entrypoint node kinroute examples/rollout/v1.js
