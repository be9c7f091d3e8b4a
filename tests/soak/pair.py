"""A kube-scheduler and a gpupack as they run in one pod, with the restarts that a kubelet would give them."""

import itertools
import re
from pathlib import Path

from tests.support.gpupack import Gpupack
from tests.support.process import free_ports
from tests.support.scheduler import Scheduler

SCHEDULER_LEASE = "gpupack-scheduler"


class Pair:
    """Each has a kubeconfig of its own, so that gpupack alone can go through the fault proxy."""

    def __init__(self, host: str, directory: Path, scheduler_kubeconfig: Path, gpupack_kubeconfig: Path) -> None:
        self.host = host
        self.down = False  # on purpose
        self._directory = directory / host
        self._directory.mkdir()
        self._scheduler_kubeconfig, self._gpupack_kubeconfig = scheduler_kubeconfig, gpupack_kubeconfig
        (self._port,) = free_ports(1)
        self._starts = itertools.count()
        self.start_gpupack()
        self.start_scheduler()

    def start_gpupack(self) -> None:
        self.gpupack = Gpupack(
            self._directory / f"gpupack-{next(self._starts)}.log",
            *("--kubeconfig", self._gpupack_kubeconfig, "--host", self.host),
            *("--scheduler-lease", f"kube-system/{SCHEDULER_LEASE}"),
            port=self._port,
            wait_ready=False,
        )

    def start_scheduler(self) -> None:
        directory = self._directory / f"scheduler-{next(self._starts)}"
        directory.mkdir()
        self.scheduler = Scheduler(directory, self._scheduler_kubeconfig, self._port, leader_elect=True, host=self.host)

    def tend(self) -> None:
        """kube-scheduler exits when it loses its lease. gpupack has no reason to."""
        if self.down:
            return
        if self.gpupack.popen.poll() is not None:
            raise RuntimeError(f"gpupack on {self.host} exited by itself:\n{self.gpupack.output()[-8000:]}")
        if self.scheduler.popen.poll() is not None:
            self.start_scheduler()

    def heap_kib(self) -> int:
        """gpupack's resident memory, less the files that it maps."""
        return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{self.gpupack.popen.pid}/status").read_text())[1])

    def stop(self) -> None:
        self.scheduler.kill()
        self.gpupack.stop()
