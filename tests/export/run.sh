#!/usr/bin/env bash
# Tests the exporters against the real packages.
#
#   run.sh quick PYTHON   the quick tests; PYTHON has tools/requirements-export.txt and can import gradyn
#   run.sh all            every test, on a built checkout, in two environments that it makes and keeps
set -euo pipefail
cd "$(dirname "$0")/../.."
export OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=1
pytest=(-m pytest -q -p no:cacheprovider)

# Prints the Python of an environment with pytest and these requirements.
environment() {
    local venv
    venv=${XDG_CACHE_HOME:-$HOME/.cache}/gradyn-export/$({ cat "$@" && python3 --version; } | sha256sum | cut -c 1-12)
    if [[ ! -e $venv/complete ]]; then
        echo "Installing with pip into $venv: $*" >&2
        python3 -m venv --clear "$venv" &&
            "$venv/bin/pip" install --quiet --disable-pip-version-check pytest "${@/#/--requirement=}" >&2 &&
            touch "$venv/complete" || return
    fi
    echo "$venv/bin/python"
}

case ${1:-} in
quick)
    "${2:?quick needs a Python}" "${pytest[@]}" -m "not slow" --ignore=tests/export/test_{mace,sevennet}.py tests/export
    ;;
all)
    export PYTHONPATH=$PWD/python
    general=$(environment tools/requirements-{export,sevennet}.txt)
    mace=$(environment tools/requirements-mace.txt)
    "$general" "${pytest[@]}" --ignore tests/export/test_mace.py tests/export
    "$mace" "${pytest[@]}" tests/export/test_mace.py
    ;;
*)
    echo "usage: $0 quick PYTHON | all" >&2
    exit 2
    ;;
esac
