#!/usr/bin/env bash
# Usage: run.sh PYTHON FRAMEWORKS [NAME...]
# Runs each framework from its outermost code, on the releases that it needs, in a network that has only loopback.
set -euo pipefail
python=$1 frameworks=$2 here=$(dirname "$0")
names=("${@:3}")
[ $# -gt 2 ] || names=(atropos nemo_gym swift trl_async verifiers verifiers_v1 verl)

# With a PID namespace too, no process outlives its test.
isolated=(unshare --net --pid --fork --kill-child --mount-proc)
[ "$(id -u)" = 0 ] || isolated+=(--map-root-user)

status=0
for name in "${names[@]}"; do
    # install.sh makes a folder for each framework that needs other releases than the shared ones.
    PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$frameworks/${name//_/-}:$frameworks/site-packages OMP_NUM_THREADS=1 \
        "${isolated[@]}" sh -c 'ip link set lo up && "$@"; exit' sh \
        "$python" -m pytest -m integrations --timeout 900 "$here/test_$name.py" || status=1
done
exit "$status"
