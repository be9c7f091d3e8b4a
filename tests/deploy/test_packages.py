"""gpupack as `make install` and the .deb leave it, once its sources are gone, and how `make image` picks a builder."""

import os
import shutil
import subprocess

import pytest
import yaml

from tests.support.gpupack import gpupack_binary
from tests.support.objects import name_of, pod, share
from tests.support.process import ROOT, version_of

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


def test_the_files_for_pods_are_installed(prefix):
    architecture = run("dpkg", "--print-architecture").strip()
    assert run(prefix / f"lib/gpupack/check-{architecture}") == ""
    for name in (f"libgpupack-limit-{architecture}", "probe"):
        assert (prefix / "lib/gpupack" / name).read_bytes().startswith(b"\x7fELF")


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


WORKS = '[ "$1" != build ] || echo "${0##*/} $*" >>"${0%/*}/builds"'
NO_ENGINE = '[ "$1" = --version ] || { echo "Cannot connect to the engine" >&2; exit 1; }'
BUILD_FAILS = '[ "$1" != build ]'


@pytest.fixture
def make_image(tmp_path):
    """make_image(builders, *settings) runs it where those scripts are the only builders. Gives that and each build."""
    for name in ("make", "find", "getconf", "sed", "tr", "dirname"):
        (tmp_path / name).symlink_to(shutil.which(name))
    builds = tmp_path / "builds"
    builds.touch()

    def make(builders, *settings):
        for name, script in builders.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        command = ["make", "image", *settings]
        done = subprocess.run(command, cwd=ROOT, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
        return done, [line.split() for line in builds.read_text().splitlines()]

    return make


@pytest.mark.parametrize(
    ("builders", "settings", "expected"),
    [
        ({"docker": WORKS, "podman": WORKS, "buildah": WORKS}, [], "docker"),
        ({"docker": NO_ENGINE, "podman": WORKS, "buildah": WORKS}, [], "podman"),
        ({"docker": NO_ENGINE, "buildah": WORKS}, [], "buildah"),
        ({"docker": WORKS, "buildah": WORKS}, ["IMAGE_BUILDER=buildah"], "buildah"),
    ],
)
def test_the_first_builder_that_works_builds_the_image(make_image, builders, settings, expected):
    done, builds = make_image(builders, *settings)
    assert done.returncode == 0, done.stderr
    tag = f"--tag=gpupack:{version_of(gpupack_binary())}"
    assert builds == [[expected, "build", "--file=deploy/Containerfile", tag, "."]]


def test_the_image_takes_a_name_an_architecture_and_a_base(make_image):
    _, (build,) = make_image({"podman": WORKS}, "IMAGE=local.test/g:1", "IMAGE_ARCH=arm64", "IMAGE_BASE=debian:13")
    assert {"--tag=local.test/g:1", "--platform=linux/arm64", "--build-arg=BASE=debian:13"} <= set(build)


def test_with_no_builder_the_fault_of_each_is_told(make_image):
    done, _ = make_image({"docker": NO_ENGINE})
    assert done.returncode != 0
    assert "docker: Cannot connect to the engine\n  podman: not installed\n  buildah: not installed" in done.stderr


def test_a_build_that_fails_is_not_tried_with_another_builder(make_image):
    done, builds = make_image({"docker": BUILD_FAILS, "podman": WORKS})
    assert done.returncode != 0
    assert builds == []
