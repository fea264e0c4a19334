#!/usr/bin/env bash
# Runs each model on two small frames under Oclgrind, which reports races and stray accesses.
# With TRAIN, it also takes a step of a fit of those initializers.
# Usage: [FLAGS="--d3 pbe"] [TRAIN=PATTERN] tests/gpu/check_races.sh GRADYN MODEL...
set -euo pipefail
gradyn=$1
shift
read -ra flags <<<"${FLAGS:-}"
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

# A crystal, and a cluster with a lone atom and a pair that is too short for the tables.
cat >"$folder/frames.extxyz" <<'FRAMES'
2
Lattice="0 3.6 3.5 3.6 0 3.7 3.5 3.6 0"
Si 0 0 0
Si 1.4 1.3 1.5
4

Si 0 0 0
Si 0.3 0.2 0.1
Si 2.0 0.5 -0.4
Si 30 0 0
FRAMES

# expect_clean TITLE LINES ARGUMENT...
# Oclgrind exits with 0 whatever it finds, so its log is the verdict. It charges kernel_1 with the local memory
# of kernel_10 and the like, so it gets more than a device has.
expect_clean() {
    oclgrind --local-mem-size 1048576 --data-races --uniform-writes --check-api --log "$folder/log" \
        "$gradyn" "${@:3}" --device opencl --json >"$folder/results"
    if [[ -s $folder/log || $(wc -l <"$folder/results") != "$2" ]]; then
        head -n 60 "$folder/log"
        echo "$1: not clean" >&2
        exit 1
    fi
    echo "$1: clean"
}

for model in "$@"; do
    for precision in float32 float64; do
        expect_clean "$model in $precision" 2 eval "$model" "$folder/frames.extxyz" --precision $precision "${flags[@]}"
    done
    [[ -n ${TRAIN:-} ]] || continue
    "$gradyn" eval "$model" "$folder/frames.extxyz" --frame 1 -o "$folder/labelled.extxyz" --force >/dev/null
    expect_clean "$model in a fit" 1 fit "$model" "$folder/labelled.extxyz" --train "$TRAIN" --epochs 1 \
        -o "$folder/fitted.onnx" --force
done
