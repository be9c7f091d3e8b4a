"""A real kube-scheduler, running deploy/kube-scheduler.yaml."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from tests.support.process import ROOT, Process, find_program


class Scheduler(Process):
    """By default only the extender's address, the kubeconfig and leader election differ from that file."""

    def __init__(
        self,
        directory: Path,
        kubeconfig: Path,
        extender_port: int,
        leader_elect: bool = False,
        extender_binds: bool = True,
        host: str | None = None,
        options: Sequence[str] = (),
    ) -> None:
        config = yaml.safe_load((ROOT / "deploy/kube-scheduler.yaml").read_text())
        config["extenders"][0]["urlPrefix"] = f"http://127.0.0.1:{extender_port}"
        if not extender_binds:
            del config["extenders"][0]["bindVerb"]
        config["clientConnection"]["kubeconfig"] = str(kubeconfig)
        config["leaderElection"]["leaderElect"] = leader_elect
        config_path = directory / "kube-scheduler.yaml"
        config_path.write_text(yaml.safe_dump(config))
        command = [find_program("kube-scheduler"), f"--config={config_path}", "--secure-port=0", *options]
        if host:  # its name in the election, which only root can set
            command = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', host, *command]
        super().__init__(command, directory / "kube-scheduler.log")
