#!/usr/bin/env bash
# Lint, types, import contracts and tests, in the project's own environment.
#
#   scripts/test.sh               the quick suite
#   scripts/test.sh -m MARKER     a slower one: slow, flink, object_store, gcs, browser, packaging, model
#
# All arguments go to pytest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/environment.sh beam,audit,dev,s3,gcs

ruff check .
ruff format --check .
mypy
lint-imports
# Tests start many short processes, each of which would otherwise compile our source again.
unset PYTHONDONTWRITEBYTECODE
exec python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile "$@"
