#!/usr/bin/env bash
# Fuzzes the StableHLO reader and the compiler of array programs, under AddressSanitizer and UndefinedBehaviorSanitizer.
# Usage: tests/fuzz/run_arrays.sh BUILD_FOLDER FOLDER SECONDS [libFuzzer's options]
# FOLDER gets the program, its corpus and any crash. Fill FOLDER/corpus first, with small modules from jax.export and
# `tests/onnx/run.sh BUILD --seeds FOLDER/corpus`.
set -euo pipefail
mkdir -p "$2/corpus"
export CPATH
CPATH=$(realpath "$1/generated")
folder=$(realpath "$2")
cd "$(dirname "$0")/../.."

export unchecked=pointer-overflow # The end of an empty list is NULL + 0.
source tests/fuzz/library.sh
fuzz "$folder" "$3" tests/fuzz/fuzz_arrays.c src/compiler/front/{tensor,onnx,function,stablehlo,arrays}/*.c \
    src/compiler/array/*.c src/compiler/{arrays,emit/sources}.c src/plan/arrays.c -- "${@:4}"
