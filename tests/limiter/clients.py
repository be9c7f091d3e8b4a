"""Prints what NVIDIA's own Python packages see, in MiB, as they allocate past a limit of 1024."""

import pynvml
from cuda.bindings import driver

MIB = 1 << 20


def main() -> None:
    driver.cuInit(0)
    device = driver.cuDeviceGet(0)[1]
    driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(device)[1])
    options = driver.CUmemAllocationProp()
    options.type = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    options.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    for size in (256 * MIB, 256 * MIB):
        results = driver.cuMemAlloc(size), driver.cuMemAllocAsync(size, 0), driver.cuMemCreate(size, options, 0)
        print(*(result[0].name for result in results))
    print(*(size // MIB for size in (*driver.cuMemGetInfo()[1:], driver.cuDeviceTotalMem(device)[1])))
    pynvml.nvmlInit()
    for index, version in ((0, None), (0, pynvml.nvmlMemory_v2), (1, None)):
        memory = pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(index), version)
        print(memory.total // MIB, memory.used // MIB, memory.free // MIB)


if __name__ == "__main__":
    main()
