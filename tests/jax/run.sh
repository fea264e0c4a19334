#!/usr/bin/env bash
# Tests StableHLO functions against JAX, in an environment that it keeps in the cache.
# Usage: tests/jax/run.sh BUILD_FOLDER [PYTEST'S OPTION...]
set -euo pipefail
build=$(realpath "${1:?usage: $0 BUILD_FOLDER [OPTION...]}")
shift
here=$(realpath "$(dirname "$0")")

venv=$("$here/../../tools/environment.sh" "$here/requirements.txt")

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONDONTWRITEBYTECODE
export PYTHONPATH=$here/../../python:$here/../../bench GRADYN_LIBRARY=$build/libgradyn.so PYTHONPYCACHEPREFIX=$venv/bytecode
export GRADYN_CACHE=$work/cache OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 JAX_PLATFORMS=cpu
# JAX only gives the expected numbers, and compiles them once for each size.
export XLA_FLAGS=--xla_backend_optimization_level=0
"$venv/bin/python" -m pytest -q -rfEs -p no:cacheprovider --basetemp "$work/tests" "$here" "$@"
