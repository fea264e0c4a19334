#!/usr/bin/env bash
# Tests plain functions and ONNX's operators, in an environment that it keeps in the cache.
# Usage: tests/onnx/run.sh BUILD_FOLDER [OPTION...]
# With options, it only runs conformance.py with them: see --help.
set -euo pipefail
build=$(realpath "${1:?usage: $0 BUILD_FOLDER [OPTION...]}")
shift
here=$(realpath "$(dirname "$0")")

venv=$("$here/../../tools/environment.sh" "$here/requirements.txt")

work=$(mktemp -d)
trap 'wait; rm -rf "$work"' EXIT
unset PYTHONDONTWRITEBYTECODE
export PYTHONPATH=$here/../../python GRADYN_LIBRARY=$build/libgradyn.so PYTHONPYCACHEPREFIX=$venv/bytecode
export GRADYN_CACHE=$work/cache OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
conformance() { "$venv/bin/python" "$here/conformance.py" "$@"; }

if (($#)); then
    conformance "$@"
    exit
fi
"$venv/bin/python" -m pytest -q -rfEs -p no:cacheprovider --basetemp "$work/tests" "$here" &
# Attention has hundreds of cases, which take as long as all the others.
conformance --derivatives 1 --skip 'attention(?!_4d$|_3d_gqa$|_4d_causal$)'
conformance --device opencl --values 1 --derivatives -1 --skip 'attention(?!_4d$)'
# Small graphs are row programs, unless this is set.
export GRADYN_ONLY_ARRAYS=1
conformance --derivatives 1 --skip 'attention(?!_4d$|_3d_gqa$|_4d_causal$)' | grep -v '^refused'
conformance --device opencl --values 1 --derivatives -1 --skip 'attention(?!_4d$)'
wait $!
