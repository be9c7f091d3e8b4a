"""The one-node cluster of cluster.sh, driven from outside its namespaces."""

import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tests.node.images import Image, ShippedImage
from tests.support.client import Json
from tests.support.control_plane import missing_programs
from tests.support.process import ROOT, Process, find_program, wait_until

NODE = "gpu-a"
TIMEOUT_S = 180
PROGRAMS = ("kubelet", "kube-controller-manager", "kubectl", "helm", "containerd", "runc", "busybox", "ip", "dpkg")
UNPACKED_CNI = ROOT / ".tools/debian/usr/lib/cni"
CNI_DIR = UNPACKED_CNI if UNPACKED_CNI.is_dir() else Path("/usr/lib/cni")
CTR = ("ctr", "--namespace=k8s.io")
UNSHARE = ("unshare", "--mount", "--net", "--pid", "--cgroup", "--uts", "--ipc", "--kill-child", "--mount-proc")


def obstacle() -> str | None:
    """What this machine lacks to run the cluster."""
    if os.geteuid() != 0:
        return "root"
    if missing := missing_programs() + [name for name in (*PROGRAMS, f"{CNI_DIR}/ptp") if not find_program(name)]:
        return ", ".join(missing)
    if not Path("/sys/fs/cgroup/memory").is_dir():
        return "a host with cgroup v1"
    if subprocess.run([*UNSHARE, "true"], check=False, capture_output=True).returncode != 0:
        return "permission to make namespaces"
    return None


class NodeCluster(Process):
    """Ready once constructed. `directory` holds its logs, and has the same path on the node."""

    def __init__(self, directory: Path, images: Sequence[Image | ShippedImage]) -> None:
        self.directory = directory
        self._env = {
            "PATH": f"{os.environ['PATH']}:{ROOT / '.tools/bin'}",
            "KUBECONFIG": str(directory / "kubeconfig"),
            "HOME": str(directory),
            "CNI_DIR": str(CNI_DIR),
        }
        for number, image in enumerate(images):
            image.write(directory / f"{number}.tar")
        # The cluster must not outlive a test run that is killed.
        command = ["setpriv", "--pdeathsig=KILL", *UNSHARE, ROOT / "tests/node/cluster.sh", directory]
        super().__init__(["env", "-i", *self._assignments(), *command], directory / "cluster.log")
        self.wait_for((directory / "ready").exists, "the cluster to start", 2 * TIMEOUT_S)

    def stop(self) -> None:
        """Ending process 1 ends every process, mount and interface of the cluster."""
        # That would leave the containers' cgroups on the machine.
        self.kill_containers()
        self.kill()

    def kill_containers(self) -> None:
        tasks = self.run(*CTR, "tasks", "list", "--quiet", check=False).stdout.split()
        self.run(*CTR, "tasks", "delete", "--force", *tasks, check=False)

    def stop_kubelet(self) -> None:
        self.run(ROOT / "tests/node/kubelet.sh", self.directory, "stop")

    def start_kubelet(self, *options: str) -> None:
        """Returns when device plugins can register."""
        self.run(ROOT / "tests/node/kubelet.sh", self.directory, "start", *options)

    def load(self, image: Image) -> None:
        path = self.directory / "image.tar"
        image.write(path)
        self.run(*CTR, "images", "import", "--snapshotter=native", path)
        path.unlink()

    def unload(self, image_name: str) -> None:
        """There is no registry, so from then on the image cannot be pulled."""
        self.run(*CTR, "images", "remove", image_name)

    def path_on_node(self, path: str) -> Path:
        return Path(f"/proc/{self.popen.pid}/root{path}")

    def on_node(self, *command: object) -> list[str]:
        """A command line that runs `command` on the node, such as for a Process."""
        enter = ["nsenter", f"--target={self.popen.pid}", "--mount", "--net", "--cgroup", "--uts", "--ipc"]
        enter.append(f"--pid=/proc/{self.popen.pid}/ns/pid_for_children")
        return [*enter, "env", "-i", *self._assignments(), *map(str, command)]

    def run(self, *command: object, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            self.on_node(*command), input=stdin, capture_output=True, text=True, check=False, timeout=2 * TIMEOUT_S
        )
        if check and done.returncode != 0:
            raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
        return done

    def kubectl(self, *arguments: object, stdin: str = "") -> str:
        return self.run("kubectl", *arguments, stdin=stdin).stdout

    def get(self, *arguments: str) -> Json:
        return json.loads(self.kubectl("get", *arguments, "--output=json"))

    def create(self, *items: Json) -> None:
        self.kubectl("create", "--filename=-", stdin="\n".join(map(json.dumps, items)))

    def wait(self, condition: str, *objects: str) -> None:
        self.kubectl("wait", f"--for={condition}", f"--timeout={TIMEOUT_S}s", *objects)

    def first_line(self, pod: str, container: str) -> str:
        """What a container that has started prints first."""
        command = ("logs", pod, f"--container={container}")
        return wait_until(lambda: self.kubectl(*command), f"{pod} to print", TIMEOUT_S).splitlines()[0]

    def event_reasons(self, pod: Json) -> set[str]:
        selector = f"--field-selector=involvedObject.uid={pod['metadata']['uid']}"
        return {each["reason"] for each in self.get("events", "--all-namespaces", selector)["items"]}

    def audit(self) -> list[Json]:
        """The API server's records of service accounts' requests, and of each pod's creation."""
        return [json.loads(line) for line in (self.directory / "audit.jsonl").read_text().split("\n")[:-1]]

    def requests_by(self, namespace: str) -> list[Json]:
        """The API server's audit records for that namespace's service accounts."""
        prefix = f"system:serviceaccount:{namespace}:"
        return [record for record in self.audit() if record["user"]["username"].startswith(prefix)]

    def _assignments(self) -> list[str]:
        return [f"{name}={value}" for name, value in self._env.items()]
