#!/bin/sh
# Make the silicon potential from nothing: label, fit, label dynamics run by that fit, fit again, assess.
# Usage: make.sh PYTHON FOLDER, where PYTHON has tools/requirements-sevennet.txt and `make` has been run.
set -eu
if [ $# -ne 2 ]; then
    echo "usage: $0 PYTHON FOLDER" >&2
    exit 2
fi
python=$1
work=$2
here=$(dirname "$0")
export OMP_NUM_THREADS=1
# The export needs gradyn's library, so find out now whether it is built.
PYTHONPATH=$here/../../python "$python" -c 'import gradyn; gradyn.devices()'
mkdir -p "$work"

"$python" "$here/make_data.py" -o "$work/static.extxyz"
"$python" "$here/fit.py" "$work/static.extxyz" --epochs 25 -o "$work/first.pt"
"$python" "$here/make_data.py" --driver "$work/first.pt" -o "$work/dynamic.extxyz"
"$python" "$here/fit.py" "$work/static.extxyz" "$work/dynamic.extxyz" \
    --start "$work/first.pt" --epochs 32 -o "$work/final.pt"
"$python" "$here/export.py" "$work/final.pt" -o "$work/silicon.onnx"
"$python" "$here/assess.py" "$work/final.pt" "$work/static.extxyz" "$work/dynamic.extxyz"
