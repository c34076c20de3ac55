"""Set up .venv if it is needed, then run the demo or the checks.

python3 scripts/run.py demo
python3 scripts/run.py test                        every check
python3 scripts/run.py test PYTEST ARGUMENTS       the linters, and those tests under PySide6
python3 scripts/run.py quick [PYTEST ARGUMENTS]    the tests that are not slow and download nothing
python3 scripts/run.py binding [PYTEST ARGUMENTS]  the tests marked `binding`, under PyQt6
"""

import hashlib
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import venv
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import IO

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PIP_INSTALL = BIN / "python", "-m", "pip", "install", "--quiet"
# Apart from PySide6, so that only the tests that ask for it can import it.
PYQT = VENV / "pyqt6"
HEADLESS = sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
TWO_PROCESSES = "--numprocesses=2", "--maxschedchunk=8"
QT_LIBRARIES = [
    "fonts-dejavu-core", "libdbus-1-3", "libegl1", "libfontconfig1", "libgl1", "libgl1-mesa-dri",
    "libglx-mesa0", "libxcb-cursor0", "libxcb-icccm4", "libxcb-image0", "libxcb-keysyms1", "libxcb-randr0",
    "libxcb-render-util0", "libxcb-shape0", "libxcb-xinerama0", "libxkbcommon-x11-0",
]  # fmt: skip


def run(*command: str | Path, log: IO[bytes] | None = None, **variables: str) -> None:
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables
    if status := subprocess.run(command, cwd=ROOT, env=environment, stdout=log, stderr=log).returncode:
        sys.exit(status)


def install_debian_packages(packages: list[str]) -> None:
    if not shutil.which("apt-get"):
        return
    missing = [
        name for name in packages if subprocess.run(["dpkg", "-s", name], capture_output=True).returncode
    ]
    if missing:
        apt = ["sudo"] * (os.geteuid() != 0) + ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        run(*apt, "update")
        run(*apt, "install", "-y", *missing)


def install(extra: str, *options: str) -> None:
    # An editable install holds copies of the manifest and the samples, so it follows them too.
    sources = [ROOT / "pyproject.toml", ROOT / "napari.yaml", *sorted((ROOT / "sample_data").iterdir())]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    stamp = VENV / f"installed-{extra}"
    if stamp.exists() and stamp.read_text() == digest:
        return
    if not (VENV / "pyvenv.cfg").exists() or not shutil.which("pip", path=BIN):
        if not importlib.util.find_spec("ensurepip"):
            install_debian_packages(["python3-venv"])
        venv.create(VENV, with_pip=True)
    run(*PIP_INSTALL, *options, "--editable", f".[{extra}]")
    stamp.write_text(digest)


def pytest(*arguments: str, log: IO[bytes] | None = None, **variables: str) -> None:
    # Pools of threads that compete for the cores are many times slower than one thread a process.
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    variables["NAPARI_CONFIG"] = ""  # The tests' windows must neither read nor save the user's settings.
    # Libraries are compiled as they are imported, and their warnings would be errors. Ruff finds ours.
    command = BIN / "python", "-m", "pytest", "-W", "ignore::SyntaxWarning"
    run(*command, *arguments, log=log, **threads, **variables)


def pytest_under_pyqt(*arguments: str, log: IO[bytes] | None = None) -> None:
    stamp = PYQT / "installed"
    if not stamp.exists():
        run(*PIP_INSTALL, "--upgrade", "--target", PYQT, "PyQt6", log=log)
        stamp.touch()
    path = os.pathsep.join(filter(None, [str(PYQT), os.environ.get("PYTHONPATH")]))
    # A cache of its own, so that `--last-failed` does not mix the two bindings.
    options = "-m", "binding", "--override-ini=cache_dir=.pytest_cache/pyqt6"
    pytest(*options, *arguments, log=log, PYTHONPATH=path, QT_API="pyqt6", PYTEST_QT_API="pyqt6")


def check(*arguments: str) -> None:
    """The checks that use one core run beside the tests, and their output follows the tests'."""

    def one_core_checks(log: IO[bytes]) -> None:
        run(BIN / "mypy", log=log)
        run(BIN / "lint-imports", log=log)
        if not arguments:
            pytest_under_pyqt(log=log)

    run(BIN / "ruff", "check", ".")
    run(BIN / "ruff", "format", "--check", ".")
    with tempfile.TemporaryFile() as log, ThreadPoolExecutor(1) as pool:
        beside = pool.submit(one_core_checks, log)
        try:
            pytest(*TWO_PROCESSES, *arguments)
        finally:
            wait([beside])
            log.seek(0)
            shutil.copyfileobj(log, sys.stdout.buffer)
        beside.result()


def main(job: str = "", *arguments: str) -> None:
    if job not in ("demo", "test", "quick", "binding") or sys.version_info < (3, 11):
        sys.exit(f"{__doc__}\nPython 3.11 or later is needed.")
    if (sys.platform, platform.machine()) == ("darwin", "x86_64"):
        sys.exit("PyTorch is no longer built for Intel Macs. On Apple silicon, use an arm64 Python.")
    if job == "demo":
        install_debian_packages([] if HEADLESS else QT_LIBRARIES)
        install("all")
        run(BIN / "napari-lymphoma", "demo", *arguments)
        return
    # The privacy tests watch native code with strace.
    install_debian_packages(QT_LIBRARIES + ["strace", "xvfb"])
    # Most modules are never imported, and compiling them is much of an install. `run` keeps those that are.
    install("dev", "--no-compile")
    if job == "quick":
        pytest(*TWO_PROCESSES, "-m", "not slow and not download", *arguments, HF_HUB_OFFLINE="1")
    elif job == "binding":
        pytest_under_pyqt(*arguments)
    else:
        check(*arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
