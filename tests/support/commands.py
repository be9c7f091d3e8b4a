"""Runs gpupack's one-shot commands."""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from tests.support.client import Json
from tests.support.gpupack import SANITIZER_OPTIONS, gpupack_binary
from tests.support.objects import cluster_file

HOSTILE = '<b>"x"</b>\x1b[2J\x07\x7f\x9b\u202e\nend'
HOSTILE_AS_TEXT = r'<b>"x"</b>\u001b[2J\u0007\u007f\u009b\u202e\u000aend'


def run(
    *arguments: object, program: Path | None = None, env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Fails if anything that a terminal would act on is printed."""
    done = subprocess.run(
        [str(each) for each in (program or gpupack_binary(), *arguments)],
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, **SANITIZER_OPTIONS, **(env or {})},
        timeout=120,
        check=False,
    )
    assert (done.stdout + done.stderr).replace("\n", "").isprintable(), done
    return done


def save(path: Path, items: Sequence[Json]) -> Path:
    path.write_text(json.dumps(cluster_file(items)))
    return path
