#!/usr/bin/env bash
# Rewrites docker/pins/ from pyproject.toml and constraints.txt. Needs uv.
set -euo pipefail
cd "$(dirname "$0")/.."

pin() {
    uv pip compile pyproject.toml --extra "$1" --constraint - --output-file "docker/pins/$1.txt" \
        --python-version 3.11 --python-platform x86_64-manylinux_2_36 \
        --no-annotate --custom-compile-command docker/pin.sh --quiet
}

pin server < constraints.txt
pin train < constraints.txt
# vLLM needs an older NumPy than the development set has.
{ grep --invert-match '^numpy=' constraints.txt; echo vllm==0.32.0; } | pin vllm
