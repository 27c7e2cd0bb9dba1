#!/usr/bin/env bash
# Usage: install.sh PIP FOLDER
# Installs the frameworks that the tests call into folders for PYTHONPATH, so that torch is not installed again.
set -euo pipefail
here=$(dirname "$0")
options=(--quiet --no-deps --no-compile --disable-pip-version-check)
pip=("$1" install "${options[@]}")

# Under the name site-packages, a plug-in's fingerprint takes their versions instead of reading their files.
"${pip[@]}" --target "$2/site-packages" --requirement "$here/requirements.txt"

# These go before site-packages on the path, for a framework that needs other releases.
# verifiers 0.4 has v1 tasks and no Rubric, so both releases are tested.
"${pip[@]}" --target "$2/verifiers-v1" verifiers==0.4.0 mcp==2.0.0 mcp-types==2.0.0 pyjwt==2.15.1
"${pip[@]}" --target "$2/swift" datasets==4.8.4 einops==0.8.2 modelscope==1.36.3 peft==0.20.0 trl==0.29.1
"${pip[@]}" --target "$2/verl" antlr4-python3-runtime==4.9.3 hydra-core==1.3.8 omegaconf==2.3.1 \
    torchdata==0.11.0 transferqueue==0.1.11

rm -rf "$2"/*/tests  # a package of that name would hide this project's tests

# NeMo Gym needs Python 3.13. Without micromamba, its tests are skipped.
if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$2/nemo-gym" --channel conda-forge python=3.13 pip
    "$2/nemo-gym/bin/python" -m pip install "${options[@]}" --requirement "$here/requirements-nemo-gym.txt"
fi
