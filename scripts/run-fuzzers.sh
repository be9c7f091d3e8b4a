#!/bin/bash
# Usage: scripts/run-fuzzers.sh CORPORA SECONDS PROGRAM...
# Runs each libFuzzer program in turn. Its corpus and log, and any input that breaks it, stay in CORPORA.
set -euo pipefail
readonly corpora=$1 seconds=$2
shift 2

status=0
for program; do
    name=${program##*/fuzz_}
    log=$corpora/$name.log
    if "$program" -max_total_time="$seconds" -timeout=20 -max_len=16384 -dict="$corpora/dictionary" \
        -artifact_prefix="$corpora/$name-" "$corpora/$name" &>"$log"; then
        echo "FUZZ  $name: $(tail -n 1 "$log")"
    else
        tail -n 60 "$log" >&2
        echo "FUZZ  $name failed; to repeat it, give $program the file named above" >&2
        status=1
    fi
done
exit "$status"
