#!/bin/bash
# Usage: scripts/compare-placements.sh REFERENCE COMMAND...
# Fails unless two builds of gpupack pack the built-in workloads alike. One score that rounds differently moves a pod,
# and then all the figures after it. It takes a long run, with departures, to meet such a score.
set -euo pipefail
readonly reference=$1
shift

without_progress() { "$@" 2> >(sed '/^simulating: /d' >&2); }

for workload in llm notebooks mig; do
    options=(simulate --workload="$workload" --policy=pack --departures --size=60 --seeds=1 --json)
    expected=$(without_progress "$reference" "${options[@]}")
    actual=$(without_progress "$@" "${options[@]}")
    if ! diff <(echo "$expected") <(echo "$actual"); then
        echo "FAIL  ${*: -1} packs the $workload workload differently from $reference"
        exit 1
    fi
done
echo "PASS  ${*: -1} packs as $reference does"
