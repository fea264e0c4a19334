#!/usr/bin/env bash
# Fuzzes the ONNX reader and importer under AddressSanitizer and UndefinedBehaviorSanitizer.
# Usage: tests/fuzz/run_onnx.sh FOLDER SECONDS [libFuzzer's options]
# FOLDER gets the program, its corpus and any crash. Fill FOLDER/corpus first, with
# `tests/onnx/run.sh BUILD --seeds FOLDER/corpus` and some small potentials.
set -euo pipefail
mkdir -p "$1/corpus"
folder=$(realpath "$1")
cd "$(dirname "$0")/../.."

source tests/fuzz/library.sh
fuzz "$folder" "$2" tests/fuzz/fuzz_onnx.c src/compiler/front/{tensor,onnx,stablehlo}/*.c \
    src/compiler/front/function/{program,signature,trace,values}.c src/compiler/array/{expr,polynomials}.c src/plan/arrays.c -- "${@:3}"
