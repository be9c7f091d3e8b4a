"""Answers each line of standard input, a call as [function, arguments...], with a line of JSON."""

import json
import os
import sys

from tests.gpu.child import cuda, nvml, tenant

FUNCTIONS = {
    function.__name__: function
    for function in (
        cuda.describe,
        cuda.memory,
        cuda.look_ups,
        cuda.exports,
        nvml.nvml_memory,
        nvml.nvml_pids,
        tenant.begin,
        tenant.fill,
        tenant.release,
        tenant.square,
    )
}

# Libraries print too, so the answers get a descriptor of their own.
answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
for line in sys.stdin:
    name, *arguments = json.loads(line)
    try:
        answer = {"value": FUNCTIONS[name](*arguments)}
    except Exception as error:
        answer = {"error": f"{type(error).__name__}: {error}"}
    print(json.dumps(answer), file=answers, flush=True)
