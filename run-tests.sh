#!/usr/bin/env bash
set -euo pipefail
summary="Builds warpsmith and runs all its tests, or with any op or flag checks those ops."
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/scripts/common.sh"
parse_flags "$@"
if $list || ((${#passed_on[@]})) || { [[ -n ${SOLUTIONS_DIR:-} ]] && ! $build_only; }; then run_cli test; fi

build_everything
if $build_only; then exit 0; fi
need_python "${test_packages[@]}" || fail "could not install the tests' Python packages"
build_extension
"$warpsmith" test --seed 1
ctest --test-dir "$build" --output-on-failure --parallel "$(getconf _NPROCESSORS_ONLN)"
cd "$root"
# Tests that shared a GPU would disturb each other's timers.
if nvidia-smi -L &>/dev/null; then workers=0; else workers=logical; fi
OMP_NUM_THREADS=1 "$WARPSMITH_PYTHON" -m pytest --quiet --numprocesses $workers --maxprocesses 4 --dist worksteal
"$WARPSMITH_PYTHON" -m pytest --quiet tests/deploy
