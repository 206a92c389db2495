#!/usr/bin/env bash
# Builds one manylinux wheel into DIR (dist), for sm_80 and sm_90 and every Python from 3.12.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

[[ $# -le 1 && ${1:-} != -* ]] || fail "usage: $0 [DIR]"
! on_macos || fail "the wheel is for Linux, and is built there"
python=$(abi3_python) || fail "Python 3.12 or later is needed; put it on PATH, or name it in WARPSMITH_PYTHON"
install_build_tools
install_cuda_tools
need_python_headers "$python"

# Tools in a lasting place, unlike those of pip's isolation, let the next wheel reuse this build.
build=$root/build-wheel
venv=$build/tools
make_venv "$python"
pip_install scikit-build-core "${extension_packages[@]}" auditwheel patchelf

rm -rf "$build/unrepaired"
WARPSMITH_ARCH=${WARPSMITH_ARCH:-80,90} WARPSMITH_CUDA=ON "$venv/bin/python" -m pip wheel --verbose --no-deps \
  --no-build-isolation --config-settings=build-dir="$build" \
  --wheel-dir "$build/unrepaired" "$root" 2>&1 | grep --line-buffered -v -- '-- Installing: ' || fail "the build failed"
PATH=$venv/bin:$PATH auditwheel repair --wheel-dir "${1:-$root/dist}" "$build"/unrepaired/*.whl ||
  fail "auditwheel did not accept the wheel"
