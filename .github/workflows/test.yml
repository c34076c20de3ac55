name: test
on: [push, pull_request]
jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # Windows runners have no OpenGL of their own.
      - uses: pyvista/setup-headless-display-action@v4
        if: runner.os == 'Windows'
      # XGBoost's macOS wheel needs OpenMP.
      - run: brew install libomp
        if: runner.os == 'macOS'
      # The privacy tests need a network namespace, which Ubuntu's runners allow only to root.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
        if: runner.os == 'Linux'
      - run: python scripts/run.py test
