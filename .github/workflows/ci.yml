name: CI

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
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    container:
      # The release that the lists in packages/ are tested on. The tests make namespaces and taps.
      image: debian:12
      options: --privileged --init
    steps:
      - name: Install what the actions need
        run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates curl git
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Build, test and lint
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          # Ubuntu's kernel would keep user namespaces from the tests that run as another user.
          echo 0 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
          bash .ci/run
