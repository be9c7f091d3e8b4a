"""Prints where each look-up in libcuda leads, as JSON. Usage: python -m tests.limiter.routes EXPORTED_NAME..."""

import ctypes
import functools
import json
import sys
from ctypes import byref, c_char_p, c_int, c_uint64, c_void_p

VERSIONS = [2000, 3000, 3020, 4000, 7000, 10000, 10010, 14000]
VERSIONS += [major * 1000 + minor * 10 for major, count in ((11, 9), (12, 10), (13, 3)) for minor in range(count)]
driver, libc = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL(None)


@functools.cache
def describe(address: int | None) -> str:
    """The function's name, after a * if it is the limiter's."""
    found = (c_char_p * 4)()
    if not address or not libc.dladdr(c_void_p(address), found):
        return str(address)
    return "*" * (b"libgpupack" in found[0]) + found[2].decode()


def routes(exports: list[str]) -> dict[str, list[str]]:
    found = {name: [describe(ctypes.cast(getattr(driver, name), c_void_p).value)] for name in exports}
    address, status = c_void_p(), c_int()
    for name in sorted({"", "cuNoSuchThing", *(name.split("_")[0] for name in exports)}):
        answers = found.setdefault(name, [])
        for look_up in (driver.cuGetProcAddress, driver.cuGetProcAddress_v2):
            for version in VERSIONS:
                for flags in range(3):
                    address.value, status.value = None, -1
                    code = look_up(name.encode(), byref(address), version, c_uint64(flags), byref(status))
                    answers.append(f"{describe(address.value)} {code} {status.value}")
    return found


if __name__ == "__main__":
    print(json.dumps(routes(sys.argv[1:])))
