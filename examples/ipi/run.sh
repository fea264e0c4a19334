#!/usr/bin/env bash
# Runs input.xml with gradyn's forces, and leaves i-PI's files in the current folder.
# Usage: examples/ipi/run.sh [GRADYN_FLAG...], with gradyn and i-pi (pip install ipi) on the PATH.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
for file in input.xml silicon.xyz; do
    [[ -e $file ]] || cp "$here/$file" .
done

# A private folder for the socket, which would otherwise be /tmp/ipi_gradyn.
sockets=$(mktemp -d)
i-pi --sockets_prefix "$sockets/" input.xml &
server=$!
trap 'kill $server 2>/dev/null || true; rm -rf "$sockets"' EXIT
while [[ ! -S $sockets/gradyn ]]; do
    kill -0 $server
    sleep 0.1
done

gradyn ipi "$here/../silicon.onnx" silicon.xyz --unix "$sockets/gradyn" "$@"
wait $server
