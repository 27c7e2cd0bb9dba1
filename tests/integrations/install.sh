#!/usr/bin/env bash
# Usage: install.sh PIP FOLDER
# Installs the frameworks that the tests call into folders for PYTHONPATH, so that torch is not installed again.
set -euo pipefail
pip=("$1" install --quiet --no-deps --no-compile --disable-pip-version-check)

# Under the name site-packages, a plug-in's fingerprint takes their versions instead of reading their files.
"${pip[@]}" --target "$2/site-packages" --requirement "$(dirname "$0")/requirements.txt"
rm -rf "$2/site-packages/tests"  # a package of that name would hide this project's tests

# verifiers 0.4 has v1 tasks and no Rubric, so both releases are needed.
"${pip[@]}" --target "$2/verifiers-v1" verifiers==0.4.0
