"""Checks the direction of the C includes. Usage: check_includes.py [ROOT]"""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

LAYERS = ["base", "scoring", "api", "ledger", "report", "extender", "agent", "cli", "limiter", "bench", "tests"]
# Each folder may include itself and those before it. The agent runs on every node, and knows nothing of scheduling.
ALLOWED = {folder: LAYERS[: at + 1] for at, folder in enumerate(LAYERS)}
ALLOWED["agent"] = ["base", "scoring", "api", "agent"]
# The limiter is loaded into other people's programs, where none of our libraries are.
ALLOWED["limiter"] = ["limiter"]
WITHOUT_JSON = ["scoring", "ledger"]
LEDGER_CORE = "ledger/core.h"
# It only declares, so including it is not depending on ledger.c, which lists the features.
LEDGER_FRONT = "ledger/ledger.h"

Includes = dict[str, list[str]]
INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])([^>"]+)[>"]', re.MULTILINE)


def folder_of(path: str) -> str:
    return path.split("/")[0]


def read_includes(root: Path) -> Includes:
    """Gives each C file's includes. A system header keeps its angle brackets."""
    return {
        path.relative_to(root).as_posix(): [
            f"<{name}>" if bracket == "<" and not (root / name).is_file() else name
            for bracket, name in INCLUDE.findall(path.read_text())
        ]
        for folder in LAYERS
        for path in sorted((root / folder).rglob("*.[ch]"))
    }


def wrong_directions(includes: Includes) -> Iterator[str]:
    for path, names in includes.items():
        folder = folder_of(path)
        for name in (name for name in names if not name.startswith("<")):
            if folder_of(name) not in LAYERS or ".." in name:
                yield f"{path}: includes {name}; name a header by its path from the root"
            elif folder_of(name) not in ALLOWED[folder]:
                yield f"{path}: includes {name}, but {folder}/ may use only {', '.join(ALLOWED[folder])}"
            elif name == LEDGER_CORE and folder not in ("ledger", "tests"):
                yield f"{path}: includes {name}, which is private to ledger/"


def way_to_json(includes: Includes, path: str, seen: set[str]) -> list[str] | None:
    """Gives a chain of includes from the path to a JSON header, or None."""
    if path == "<jansson.h>" or path.startswith("base/json/"):
        return [path]
    if path not in seen:
        seen.add(path)
        for name in includes.get(path, []):
            if rest := way_to_json(includes, name, seen):
                return [path, *rest]
    return None


def json_uses(includes: Includes) -> Iterator[str]:
    for path in includes:
        if folder_of(path) in WITHOUT_JSON and (chain := way_to_json(includes, path, set())):
            yield f"{path}: {folder_of(path)}/ must not see JSON: {' -> '.join(chain)}"


def ledger_cycles(includes: Includes) -> Iterator[str]:
    def module_of(path: str) -> str:
        return path if path == LEDGER_FRONT else str(PurePosixPath(path).with_suffix(""))

    uses = {}
    for path, names in includes.items():
        if folder_of(path) == "ledger":
            others = {module_of(name) for name in names if folder_of(name) == "ledger"} - {module_of(path)}
            uses.setdefault(module_of(path), []).extend(sorted(others))
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        yield f"ledger/: its modules include each other in a circle: {' -> '.join(reversed(error.args[1]))}"


def find_faults(root: Path) -> list[str]:
    includes = read_includes(root)
    return [*wrong_directions(includes), *json_uses(includes), *ledger_cycles(includes)]


if __name__ == "__main__":
    sys.exit("\n".join(find_faults(Path(sys.argv[1] if len(sys.argv) > 1 else "."))) or 0)
