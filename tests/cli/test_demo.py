"""`make run`."""

import socket
import subprocess
import sys

from scripts.demo import PODS
from tests.support.objects import name_of
from tests.support.process import ROOT


def run_demo(port):
    command = [sys.executable, "-m", "scripts.demo", f"--port={port}"]
    return subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)


def test_demo_shows_every_kind_of_device_and_one_refusal():
    result = run_demo(0)
    assert result.returncode == 0, result.stderr
    rows = result.stdout.split("\n\n")[1].splitlines()[1:]
    assert [row.split()[0] for row in rows] == [name_of(each) for each in PODS]
    assert [row.split()[0] for row in rows if row.endswith("refused")] == ["too-big"]
    for kind in ("whole", "time-slicing replica", "mps replica", "MIG 3g.40gb", "4096 MiB"):
        assert any(row.endswith(kind) for row in rows), kind


def test_demo_says_what_to_do_when_its_port_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run_demo(taken.getsockname()[1])
    assert result.returncode == 1
    assert "make run PORT=" in result.stderr
