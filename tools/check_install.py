"""Installs tensorc into clean environments outside the clone, and runs the main job in each.

python -m tools.check_install [wheel] [sdist] [git]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from tensorc.packages import PACKAGES, ROOT

ROUTES = ("wheel", "sdist", "git")
EXTRAS = "onnx,pocl,tune"


def requirement(route: str, dist: Path) -> str:
    """The wheel goes without extras, so that the job sees what a missing one says."""
    if route == "git":
        return f"tensorc[{EXTRAS}] @ git+{ROOT.as_uri()}"
    if not dist.exists():
        # The wheel is made from the sdist, so no leftovers of the clone can get into it.
        run(sys.executable, "-m", "build", "-qq", "--outdir", dist, ROOT, cwd=dist.parent)
    (wheel,), (sdist,) = dist.glob("*.whl"), dist.glob("*.tar.gz")
    return str(wheel) if route == "wheel" else f"{sdist}[{EXTRAS}]"


def check(route: str, scratch: Path) -> None:
    work, environment = scratch / f"{route}-work", scratch / route
    work.mkdir()
    venv.create(environment, symlinks=True)
    python = environment / "bin" / "python"
    install = ("-m", "pip", "--python", python, "install", "--quiet", "--no-compile")
    run(sys.executable, *install, requirement(route, scratch / "dist"), cwd=work)

    (installed,) = environment.glob("lib/*/site-packages")
    if lost := files_of(ROOT) - files_of(installed):
        sys.exit(f"{route}: these files were not installed: {sorted(map(str, lost))}")
    shutil.copy(ROOT / "tools" / "installed_job.py", work / "job.py")
    run(python, "job.py", cwd=work)
    types = ("--strict", "--python-executable", python, "--ignore-missing-imports", "job.py")
    run(sys.executable, "-m", "mypy", *types, cwd=work)


def files_of(root: Path) -> set[Path]:
    paths = (path for name in PACKAGES for path in (root / name).rglob("*"))
    return {path.relative_to(root) for path in paths if "__pycache__" not in path.parts}


def run(*command: str | Path, cwd: Path) -> None:
    variables = os.environ | {"TENSORC_CACHE_DIR": str(cwd / "cache"), "PYTHONPATH": ""}
    subprocess.run(command, cwd=cwd, env=variables, check=True)


def main(routes: list[str]) -> None:
    if unknown := set(routes).difference(ROUTES):
        sys.exit(f"there is no route {min(unknown)!r}; choose among {', '.join(ROUTES)}")
    with tempfile.TemporaryDirectory(prefix="tensorc-install-") as scratch:
        for route in routes or ROUTES:
            check(route, Path(scratch))
            print(f"{route}: installed, ran and type-checked", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
