"""Objects as NVIDIA's DRA driver and its users write them."""

from collections.abc import Sequence

from tests.support.client import Json
from tests.support.objects import pod

DRA = "/apis/resource.k8s.io"
DRIVER = "gpu.nvidia.com"


def dra_object(kind: str, name: str, **spec: object) -> Json:
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def device_class(**spec: object) -> Json:
    return dra_object(
        "DeviceClass", DRIVER, selectors=[{"cel": {"expression": f"device.driver == '{DRIVER}'"}}], **spec
    )


def device(name: str, memory_mib: int, **attributes: str) -> Json:
    texts = {key: {"string": value} for key, value in attributes.items()}
    return {"name": name, "attributes": texts, "capacity": {"memory": {"value": f"{memory_mib}Mi"}}}


def resource_slice(node_name: str, cards: Sequence[Json], driver: str = DRIVER) -> Json:
    """`cards` are entries of an inventory."""
    devices = []
    for index, card in enumerate(cards):
        product = card["model"].replace("-", " ")
        for number, each in enumerate(card.get("slices", [card])):
            more = {"type": "mig", "profile": each["profile"], "parentUUID": card["uuid"]} if "profile" in each else {}
            name = f"gpu-{index}-mig-{number}" if more else f"gpu-{index}"
            devices.append(
                device(name, each["memoryMiB"], uuid=each["uuid"], productName=product, **{"type": "gpu"} | more)
            )
    pool = {"name": node_name, "generation": 1, "resourceSliceCount": 1}
    return dra_object(
        "ResourceSlice", f"{node_name}.{driver}", driver=driver, nodeName=node_name, pool=pool, devices=devices
    )


def claim(name: str) -> Json:
    """For any one device."""
    item = dra_object(
        "ResourceClaim", name, devices={"requests": [{"name": "gpu", "exactly": {"deviceClassName": DRIVER}}]}
    )
    item["metadata"]["namespace"] = "default"
    return item


def claiming_pod(name: str, **spec: object) -> Json:
    """It uses the claim of the same name."""
    item = pod(name, resourceClaims=[{"name": "gpu", "resourceClaimName": name}], **spec)
    item["spec"]["containers"][0]["resources"] = {"claims": [{"name": "gpu"}]}
    return item
