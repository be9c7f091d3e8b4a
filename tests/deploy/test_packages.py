"""gpupack as `make install` and the .deb leave it, once the sources that it was built from are gone."""

import os
import shutil
import subprocess

import pytest
import yaml

from tests.support.objects import name_of, pod, share
from tests.support.process import ROOT

# With a space, as paths may have.
STAGE = "staged files"


def run(*command, cwd=None):
    """The output. The environment is bare, so that the settings of an outer make do not reach an inner one."""
    done = subprocess.run(command, cwd=cwd, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_under(directory):
    return {path.relative_to(directory) for path in directory.rglob("*") if path.is_symlink() or path.is_file()}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A directory with the results of one unoptimized build of the tracked files."""
    results, sources = tmp_path_factory.mktemp("packages"), tmp_path_factory.mktemp("sources")
    for name in run("git", "ls-files", "-z", cwd=ROOT).split("\0")[:-1]:
        (sources / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, sources / name)
    run("make", "CFLAGS=-O0", "install", "deb", f"DESTDIR={results / STAGE}", "PREFIX=/opt/gpupack", cwd=sources)
    (package,) = (sources / "build").glob("gpupack_*.deb")
    shutil.move(package, results / "gpupack.deb")
    shutil.rmtree(sources)
    run("dpkg-deb", "--extract", results / "gpupack.deb", results / "unpacked")
    return results


@pytest.fixture(params=[f"{STAGE}/opt/gpupack", "unpacked/usr"], ids=["make-install", "deb"])
def prefix(request, built):
    return built / request.param


def test_the_installed_program_places_a_pod(prefix, start_gpupack, tmp_path, monkeypatch):
    monkeypatch.setenv("GPUPACK", str(prefix / "bin/gpupack"))
    monkeypatch.chdir(tmp_path)
    cluster = prefix / "share/gpupack/deploy/examples/cluster.yaml"
    nodes = [name_of(node) for node in yaml.safe_load(cluster.read_text())["items"]]
    gpupack = start_gpupack("--cluster", cluster)
    small = pod("small", share("8Gi"))

    passed = gpupack.filter(small, nodes)["NodeNames"]
    assert sorted(passed) == ["h100-managed", "t4-managed"]
    scores = gpupack.prioritize(small, passed)
    best = max(scores, key=scores.get)
    assert gpupack.bind(small, best) == ""
    assert [booking["node"] for booking in gpupack.bookings()] == [best]


def test_the_kubectl_plugin_and_the_manual_are_installed(prefix):
    assert run(prefix / "bin/kubectl-gpupack", "--version") == run(prefix / "bin/gpupack", "--version")
    manual = prefix / "share/doc/gpupack/docs"
    assert (manual / "tasks/sharing.md").is_file()
    assert (manual / "../deploy/examples/vllm.yaml").is_file()


def test_the_deb_states_its_version_libraries_and_licence(built):
    fields = run("dpkg-deb", "--field", built / "gpupack.deb", "Version", "Depends").splitlines()
    version, depends = (line.partition(": ")[2] for line in fields)
    assert run(built / "unpacked/usr/bin/gpupack", "--version") == f"gpupack {version}\n"
    for library in ("libc6", "libmicrohttpd", "libjansson"):
        assert library in depends
    assert "Apache-2.0" in (built / "unpacked/usr/share/doc/gpupack/copyright").read_text()


def test_uninstall_removes_all_of_gpupack_and_nothing_else(built, tmp_path):
    shutil.copytree(built / STAGE, tmp_path / STAGE, symlinks=True)
    prefix = tmp_path / STAGE / "opt/gpupack"
    neighbours = [prefix / "bin/other", prefix / "share/doc/other"]
    for path in neighbours:
        path.touch()

    run("make", "uninstall", f"DESTDIR={tmp_path / STAGE}", "PREFIX=/opt/gpupack", cwd=ROOT)

    assert files_under(prefix) == {path.relative_to(prefix) for path in neighbours}
