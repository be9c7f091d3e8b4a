"""The release from which `helm upgrade` is tested, built from this repository's history."""

import shutil
import subprocess
from pathlib import Path

from tests.node.images import make
from tests.support.process import ROOT

COMMIT = "db779ce"


def is_in_clone() -> bool:
    command = ["git", "-C", ROOT, "cat-file", "-e", f"{COMMIT}^{{commit}}"]
    return bool(shutil.which("git")) and subprocess.run(command, check=False, capture_output=True).returncode == 0


def built_tree() -> Path:
    """Its source, with build/gpupack. It is built once, and kept in the build directory."""
    tree = ROOT / "build" / f"release-{COMMIT}"
    if not (tree / "build/gpupack").exists():
        tree.mkdir(parents=True, exist_ok=True)
        source = subprocess.run(["git", "-C", ROOT, "archive", COMMIT], check=True, stdout=subprocess.PIPE).stdout
        subprocess.run(["tar", "--extract", "--directory", tree], input=source, check=True)
        make(tree, "CFLAGS=-O0")
    return tree
