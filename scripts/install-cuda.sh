#!/usr/bin/env bash
# Makes DIR a CUDA toolkit from NVIDIA's packages on PyPI: nvcc, the runtime, CCCL and cuBLAS.
# With --for-driver, only if this machine has a driver. The status is 3 if that driver is too old.
set -euo pipefail
# shellcheck source=scripts/from-wheel.sh
source "$(dirname "${BASH_SOURCE[0]}")/from-wheel.sh"

# Before CUDA 13, PyPI has no nvcc.
least_driver=580
packages=(nvidia-cuda-nvcc==13.0.88 nvidia-cuda-crt==13.0.88 nvidia-nvvm==13.0.88
  nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85 nvidia-cublas==13.1.0.3)

for_driver=false
if [[ ${1:-} == --for-driver ]]; then for_driver=true && shift; fi
[[ $# -eq 1 && -n $1 && $1 != -* ]] || give_up "usage: $0 [--for-driver] DIR" 2
dir=${1%/}

if $for_driver; then
  driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) ||
    driver=$(cat /sys/module/nvidia/version 2>/dev/null) || exit 0
  driver=${driver%%$'\n'*}
  [[ $driver =~ ^[0-9]+ ]] || exit 0
  ((BASH_REMATCH[0] >= least_driver)) ||
    give_up "the driver is $driver, but PyPI's nvcc needs $least_driver or later; update the driver, or install a CUDA toolkit from 12.6 up that suits it" 3
fi

if [[ -f $dir/cuda-packages && $(<"$dir/cuda-packages") == "${packages[*]}" ]]; then exit 0; fi
[[ ! -e $dir || -f $dir/cuda-packages ]] || give_up "$dir exists and was not made by this script; choose another DIR" 2
python3 -m pip --version >/dev/null 2>&1 || give_up "python3 with pip is needed"

echo "Installing nvcc from PyPI in $dir"
mkdir -p "$(dirname "$dir")"
work=$(mktemp -d "$dir.XXXXXX")
trap 'rm -rf "$work"' EXIT
PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check --no-deps \
  --only-binary :all: --target "$work" "${packages[@]}" || give_up "pip could not install ${packages[*]}"

# nvcc and CMake look for the names that a toolkit has and a wheel cannot, as they are links.
toolkit=$work/nvidia/cu13
ln -s lib "$toolkit/lib64"
for library in "$toolkit"/lib/*.so.13; do ln -s "${library##*/}" "${library%.13}"; done
mkdir "$toolkit/licenses"
mv "$work"/*.dist-info "$toolkit/licenses"
echo "${packages[*]}" >"$toolkit/cuda-packages"
rm -rf "$dir"
mv "$toolkit" "$dir"
