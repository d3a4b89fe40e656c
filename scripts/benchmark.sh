#!/usr/bin/env bash
# Times building and reading beside other tools: scripts/benchmark.sh [FOLDER] [--help].
# Each peer gets an environment of its own under .cache/, made once from pinned requirements.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
pushd "$root" >/dev/null
# Standard output is kept for the tables.
source scripts/environment.sh beam,dev,s3 >&2
popd >/dev/null

benchmark=(env PYTHONPATH="$root" python -m scripts.benchmarks.peers)
for argument in "$@"; do
    case $argument in -h | --help | --list-environments) exec "${benchmark[@]}" "$@" ;; esac
done

needed=$("${benchmark[@]}" --list-environments "$@")
for name in $needed; do
    requirements=$root/scripts/benchmarks/peers/requirements/$name.txt
    environment=$root/.cache/benchmark/environments/$name
    if ! cmp -s "$requirements" "$environment/requirements.txt"; then
        echo "Making the $name environment in $environment" >&2
        python -m venv --clear "$environment"
        "$environment/bin/python" -m pip install --quiet --requirement "$requirements" >&2
        # Copied last, so that an interrupted install is done again.
        cp "$requirements" "$environment/requirements.txt"
    fi
done

exec "${benchmark[@]}" "$@"
