"""Set up .venv if it is needed, then run the demo or every check.

python3 scripts/run.py demo
python3 scripts/run.py test [PYTEST ARGUMENTS]
"""

import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
QT_LIBRARIES = [
    "fonts-dejavu-core", "libdbus-1-3", "libegl1", "libfontconfig1", "libgl1", "libgl1-mesa-dri",
    "libglx-mesa0", "libxcb-cursor0", "libxcb-icccm4", "libxcb-image0", "libxcb-keysyms1", "libxcb-randr0",
    "libxcb-render-util0", "libxcb-shape0", "libxcb-xinerama0", "libxkbcommon-x11-0",
]  # fmt: skip


def run(*command: str | Path, **variables: str) -> None:
    if status := subprocess.run(command, cwd=ROOT, env=os.environ | variables).returncode:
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


def install(extra: str) -> None:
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
    run(BIN / "python", "-m", "pip", "install", "--quiet", "--editable", f".[{extra}]")
    stamp.write_text(digest)


def main(job: str = "", *arguments: str) -> None:
    if job not in ("demo", "test") or sys.version_info < (3, 11):
        sys.exit(f"{__doc__}\nPython 3.11 or later is needed.")
    headless = sys.platform == "linux" and not (
        os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    )
    if job == "demo":
        install_debian_packages([] if headless else QT_LIBRARIES)
        install("all")
        run(BIN / "napari-lymphoma", "demo", *arguments)
        return
    # The privacy tests watch native code with strace.
    install_debian_packages(QT_LIBRARIES + ["strace"] + ["xvfb", "xauth"] * headless)
    install("dev")
    run(BIN / "ruff", "check", ".")
    run(BIN / "ruff", "format", "--check", ".")
    run(BIN / "mypy")
    run(BIN / "lint-imports")
    screen = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1366x768x24"] * headless
    # Two processes of one thread each: pools of threads that compete for the cores are many times slower.
    pytest = BIN / "python", "-m", "pytest", "--numprocesses=2", "--maxschedchunk=8"
    run(*screen, *pytest, *arguments, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


if __name__ == "__main__":
    main(*sys.argv[1:])
