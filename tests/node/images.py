"""Container images that need no registry and no Docker: gpupack's own, and stand-ins made of this machine's files."""

import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.gpupack import gpupack_binary
from tests.support.process import ROOT, find_program, version_of

BUSYBOX = "local.test/busybox:1"
# On the node itself, so that a pull fails at once and does not wait for DNS.
PAUSE = "localhost/pause:1"
HONEST_SMI = "local.test/honest-smi:1"
LEAKY_SMI = "local.test/leaky-smi:1"
ALLOCATOR = "local.test/allocator:1"
GPUPACK_REPOSITORY = "localhost/gpupack"
SCHEDULER_REPOSITORY = "local.test/kube-scheduler"
# As process 1, a bare sleep would ignore SIGTERM and use up each pod's grace period.
IDLE = "trap 'exit 0' TERM; sleep 86400 & wait"
APPLETS = ("sh", "sleep", "env", "cat", "grep", "sort", "tr")

# As under a runtime that obeys the variable.
HONEST_SMI_SCRIPT = b"""#!/bin/sh
for device in $(echo "$NVIDIA_VISIBLE_DEVICES" | tr , ' '); do echo "GPU 0: Tesla T4 (UUID: ${device#*=})"; done
"""
LEAKY_SMI_SCRIPT = HONEST_SMI_SCRIPT + b"echo 'GPU 1: Tesla T4 (UUID: GPU-0ther)'\n"


@dataclass
class Image:
    """`files` and `links` are keyed by absolute path, and every file is executable. `config` is as in OCI."""

    name: str
    files: Mapping[str, bytes]
    config: Mapping[str, object]
    links: Mapping[str, str] = field(default_factory=dict)

    def write(self, path: Path) -> None:
        """In the format of `docker save`."""
        layer = archive(self.files, self.links)
        config = {
            "architecture": output("dpkg", "--print-architecture").strip(),
            "os": "linux",
            "config": self.config,
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
        }
        manifest = [{"Config": "config.json", "RepoTags": [self.name], "Layers": ["layer.tar"]}]
        documents = {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
        path.write_bytes(archive({"layer.tar": layer, **documents}, {}))


class ShippedImage:
    """What `make image` gives on a bootstrapped base. It is built again only when the sources have changed."""

    ARCHIVE = "build/image/gpupack.tar"

    def write(self, path: Path) -> None:
        make(ROOT, self.ARCHIVE)
        shutil.copy(ROOT / self.ARCHIVE, path)


def archive(files: Mapping[str, bytes], links: Mapping[str, str]) -> bytes:
    result = io.BytesIO()
    with tarfile.open(fileobj=result, mode="w") as tar:
        for path, content in files.items():
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.size, entry.mode = len(content), 0o755
            tar.addfile(entry, io.BytesIO(content))
        for path, target in links.items():
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            tar.addfile(entry)
    return result.getvalue()


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def make(tree: Path, *arguments: str) -> None:
    # The make that runs the tests passes its own settings on through the environment.
    env = {name: value for name, value in os.environ.items() if name == "PATH" or name.lower().endswith("_proxy")}
    subprocess.run(["make", "--directory", tree, *arguments], check=True, env=env)


def program_files(program: str | Path, path: str) -> dict[str, bytes]:
    """The program at `path`, and the shared libraries that it needs where they are on this machine."""
    # ldd fails on a static program, which needs none.
    listing = subprocess.run(["ldd", program], check=False, capture_output=True, text=True).stdout
    # ldd omits the loader of a program that has no libraries, such as kube-scheduler.
    loader = re.findall(r"interpreter: (/.+)]", output("readelf", "--program-headers", program))
    libraries = {library: Path(library).read_bytes() for library in loader + re.findall(r"(/\S+) \(0x", listing)}
    return {path: Path(program).read_bytes(), **libraries}


def shell_image(name: str, files: Mapping[str, bytes] | None = None) -> Image:
    """BusyBox plus `files`. Like a CUDA base image, it sets NVIDIA_VISIBLE_DEVICES=all."""
    config = {"Env": ["PATH=/bin", "NVIDIA_VISIBLE_DEVICES=all"], "Cmd": ["sh", "-c", IDLE]}
    links = {f"/bin/{applet}": "busybox" for applet in APPLETS}
    return Image(name, {**program_files(find_program("busybox"), "/bin/busybox"), **(files or {})}, config, links)


def gpupack_image(binary: Path, repository: str, env: Mapping[str, str]) -> Image:
    """Laid out as by deploy/Containerfile, and tagged as the chart expects by default."""
    files = program_files(binary, "/usr/bin/gpupack")
    files |= {f"/usr/lib/gpupack/{path.name}": path.read_bytes() for path in binary.parent.glob("lib/*")}
    variables = [f"{name}={value}" for name, value in env.items()]
    config = {"Entrypoint": ["/usr/bin/gpupack"], "User": "65532:65532", "Env": variables}
    return Image(f"{repository}:{version_of(binary)}", files, config)


def allocator_image() -> Image:
    """allocate.c, with glibc and no shell."""
    files = program_files(gpupack_binary().parent / "tests/node/allocate", "/allocate")
    return Image(ALLOCATOR, files, {"Entrypoint": ["/allocate"], "User": "1234"})


def scheduler_image() -> Image:
    """Laid out and tagged as upstream's."""
    program = find_program("kube-scheduler")
    files = program_files(program, "/usr/local/bin/kube-scheduler")
    return Image(f"{SCHEDULER_REPOSITORY}:{version_of(program)}", files, {"Env": ["PATH=/usr/local/bin"]})


def all_images() -> Sequence[Image | ShippedImage]:
    """QUICK_IMAGE=1 saves building the image, and runs the program in GPUPACK, which may be a sanitized one."""
    return [
        shell_image(BUSYBOX),
        shell_image(PAUSE),
        shell_image(HONEST_SMI, {"/bin/nvidia-smi": HONEST_SMI_SCRIPT}),
        shell_image(LEAKY_SMI, {"/bin/nvidia-smi": LEAKY_SMI_SCRIPT}),
        gpupack_image(gpupack_binary(), GPUPACK_REPOSITORY, {}) if os.environ.get("QUICK_IMAGE") else ShippedImage(),
        scheduler_image(),
        allocator_image(),
    ]
