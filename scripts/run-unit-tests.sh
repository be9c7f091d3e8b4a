#!/bin/bash
# Usage: scripts/run-unit-tests.sh PROGRAM...
# Runs cmocka programs: one line for each that passes, and the full output of each that fails.
# EMULATOR is the command that runs them, if they are for another processor.
set -uo pipefail
read -ra emulator <<<"${EMULATOR:-}"

status=0
for program in "$@"; do
    if output=$("${emulator[@]}" "$program" 2>&1); then
        echo "PASS  $program ($(grep -c '^\[ *OK \]' <<<"$output") tests)"
    else
        printf '%s\nFAIL  %s\n' "$output" "$program"
        status=1
    fi
done
exit $status
