#!/bin/bash
# Usage: scripts/run-pytest.sh PYTEST_COMMAND...
# Runs every test. Those of tests/node have a cluster and a network of their own, and mostly wait, so they run beside
# the others and report last.
set -uo pipefail

log=$(mktemp)
trap 'rm -f "$log"' EXIT
# bash would have a background job ignore Ctrl-C.
env --default-signal=INT "$@" tests/node &>"$log" &
node_tests=$!

echo "TEST  all but tests/node"
"$@" --ignore=tests/node
status=$?

echo "TEST  tests/node"
wait "$node_tests" || status=$?
cat "$log"
exit "$status"
