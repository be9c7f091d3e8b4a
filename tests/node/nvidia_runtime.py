"""Usage: nvidia_runtime.py CONFIG.json

Gives a container that names cards in NVIDIA_VISIBLE_DEVICES a device file for each, and the fake driver from the folder
in FAKE_DRIVER. While that folder has a file `no-preload`, it drops the container's /etc/ld.so.preload.
"""

import json
import os
import re
import sys
from pathlib import Path


def bind(source: object, destination: str) -> dict[str, object]:
    return {"type": "bind", "source": str(source), "destination": destination, "options": ["rbind", "rw"]}


def memory_mib(driver: Path, uuid: str) -> int:
    """As the fake NVML has it, or else that of the tests' usual card."""
    machine = driver / "nvml.json"
    cards = json.loads(machine.read_text())["gpus"] if machine.exists() else []
    return next((each["memoryMiB"] for each in cards if each["uuid"] == uuid), 16384)


def edit(path: Path, driver: Path) -> None:
    config = json.loads(path.read_text())
    variables = dict(each.split("=", 1) for each in config["process"]["env"])
    uuids = re.findall(r"(?:GPU|MIG)-[\w-]+", variables.get("NVIDIA_VISIBLE_DEVICES", ""))
    if not uuids:
        return
    config["mounts"] += [bind("/dev/null", f"/dev/nvidia{minor}") for minor in range(len(uuids))]
    config["mounts"].append(bind(driver, "/driver"))
    config["process"]["env"] += [
        "LD_LIBRARY_PATH=/driver",
        "FAKE_NVML=/driver/nvml.json",
        "FAKE_CUDA_STATE=/driver/cuda-state",
        "FAKE_CUDA_CARDS=" + ",".join(f"{uuid}:{memory_mib(driver, uuid)}" for uuid in uuids),
    ]
    # Containers of any user count their memory there.
    (driver / "cuda-state").touch()
    (driver / "cuda-state").chmod(0o666)
    if (driver / "no-preload").exists():
        config["mounts"] = [each for each in config["mounts"] if each["destination"] != "/etc/ld.so.preload"]
    path.write_text(json.dumps(config))


if __name__ == "__main__":
    edit(Path(sys.argv[1]), Path(os.environ["FAKE_DRIVER"]))
