"""The lint step on the direction of includes, run on small made-up trees."""

import subprocess
import sys

import pytest

from scripts import check_includes

SOUND = {
    "base/json/tree.h": ["<jansson.h>"],
    "scoring/node.h": ["<stdint.h>", '"base/base.h"'],
    "api/pod.h": ['"scoring/node.h"'],
    "api/decode.h": ['"api/pod.h"', '"base/json/tree.h"'],
    "ledger/ledger.h": ['"api/pod.h"'],
    "ledger/core.h": ['"ledger/ledger.h"'],
    "ledger/core.c": ['"ledger/core.h"'],
    "ledger/plans.c": ['"ledger/plans.h"', '"ledger/core.h"'],
    "ledger/ledger.c": ['"ledger/ledger.h"', '"ledger/plans.h"'],
    "agent/agent.c": ['"api/decode.h"'],
    "cli/main.c": ['"agent/agent.h"', '"extender/serve.h"'],
    "tests/ledger/test_core.c": ['"ledger/core.h"'],
}


def check(root, files):
    for path, names in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text("".join(f"#include {name}\n" for name in names))
    return subprocess.run([sys.executable, check_includes.__file__, root], capture_output=True, text=True, timeout=60)


def test_a_sound_tree_passes(tmp_path):
    result = check(tmp_path, SOUND)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("path", "name", "complaint"),
    [
        ("api/decode.h", '"report/reasons.h"', "api/ may use only base, scoring, api"),
        ("api/decode.h", "<ledger/ledger.h>", "api/ may use only base, scoring, api"),
        ("agent/agent.c", '"ledger/ledger.h"', "agent/ may use only base, scoring, api, agent"),
        ("limiter/table.c", '"base/base.h"', "limiter/ may use only limiter"),
        ("api/decode.h", '"api/../cli/commands.h"', "by its path from the root"),
        ("scoring/node.h", "<jansson.h>", "scoring/ must not see JSON: scoring/node.h -> <jansson.h>"),
        ("ledger/core.c", '"api/decode.h"', "ledger/core.c -> api/decode.h -> base/json/tree.h"),
        ("ledger/core.c", '"ledger/plans.h"', "in a circle: ledger/core -> ledger/plans -> ledger/core"),
        ("cli/main.c", '"ledger/core.h"', "private to ledger/"),
        ("bench/fleet.c", '"ledger/core.h"', "private to ledger/"),
    ],
)
def test_one_wrong_include_fails(tmp_path, path, name, complaint):
    result = check(tmp_path, {**SOUND, path: [*SOUND.get(path, []), name]})
    assert result.returncode == 1
    assert complaint in result.stderr
