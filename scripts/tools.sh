# shellcheck shell=bash disable=SC2154
# Part of common.sh: finding and installing what the build and the tests need.

has_command() { command -v "$1" >/dev/null; }

on_macos() { [[ $(uname) == Darwin ]]; }

has_header() { "${CXX:-c++}" -x c++ -E - <<<"#if !__has_include(<$1>)"$'\n#error\n#endif' &>/dev/null; }

has_nvcc() {
  has_command nvcc || [[ -x ${CUDA_HOME:-${CUDA_PATH:-/usr/local/cuda}}/bin/nvcc || -x $root/.deps/cuda/bin/nvcc ]]
}

# Some containers and Jetsons have a GPU's device but no nvidia-smi.
has_gpu() { nvidia-smi -L &>/dev/null || [[ -e /dev/nvidiactl || -e /dev/nvgpu || -e /dev/nvhost-gpu ]]; }

has_torch() { python3 -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("torch"))'; }

# Copies its input, and says that the work goes on whenever none has come for a while.
show_progress() {
  local line
  while IFS= read -r -t 30 line && echo "$line" || { (($? > 128)) && echo "Still $1"; }; do :; done
  cat
}

# Takes Debian package names.
install_packages() {
  (($#)) || return 0
  has_command apt-get || fail "please install these, by your system's names for them: $*"
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  if ((EUID != 0)); then
    has_command sudo || fail "please have these installed: apt-get install $*"
    as_root=(sudo "${as_root[@]}")
  fi
  echo "Installing $*" >&2
  { "${as_root[@]}" apt-get update -qq && "${as_root[@]}" apt-get install -y -qq --no-install-recommends "$@"; } >&2 ||
    fail "could not install $*"
}

install_macos_tools() {
  xcode-select --print-path &>/dev/null || fail "please install Apple's compiler: xcode-select --install"
  local missing=() entry prefix
  prefix=$(brew --prefix 2>/dev/null) || prefix=/usr/local
  for entry in cmake ninja; do has_command $entry || missing+=("$entry"); done
  # Apple's own Python is older than PyTorch takes.
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null || missing+=(python)
  for entry in CLI/CLI.hpp:cli11 fmt/format.h:fmt nlohmann/json.hpp:nlohmann-json gmock/gmock.h:googletest; do
    [[ -f $prefix/include/${entry%:*} ]] || has_header "${entry%:*}" || missing+=("${entry#*:}")
  done
  if ((${#missing[@]})); then
    has_command brew || fail "please install Homebrew, or else these: ${missing[*]}"
    brew install "${missing[@]}" >&2 || fail "could not install ${missing[*]}"
    hash -r
  fi
  [[ -n ${METAL_CPP:-} ]] || bash "$root/scripts/install-metal-cpp.sh" "$root/.deps/metal-cpp" >&2 ||
    fail "could not get metal-cpp; unpack it from https://developer.apple.com/metal/cpp/ and set METAL_CPP to its folder"
}

install_build_tools() {
  if on_macos; then
    install_macos_tools
    return
  fi
  local missing=() entry
  has_command "${CXX:-c++}" || missing+=(g++)
  for entry in cmake:cmake ninja:ninja-build python3:python3; do
    has_command "${entry%:*}" || missing+=("${entry#*:}")
  done
  for entry in CLI/CLI.hpp:libcli11-dev fmt/format.h:libfmt-dev nlohmann/json.hpp:nlohmann-json3-dev \
    ffi.h:libffi-dev gtest/gtest.h:libgtest-dev gmock/gmock.h:libgmock-dev; do
    has_header "${entry%:*}" || missing+=("${entry#*:}")
  done
  install_packages ${missing[@]+"${missing[@]}"}
}

# Takes install-cuda.sh's flags. A machine that nvcc cannot serve is left without it.
install_cuda_tools() {
  if on_macos; then return; fi
  if ! has_nvcc && { has_gpu || (($# == 0)); }; then
    need_pip
    bash "$root/scripts/install-cuda.sh" "$@" "$root/.deps/cuda" | show_progress "installing nvcc" >&2 ||
      (($? == 3)) || fail "could not install nvcc; install the CUDA toolkit, or set CUDA_HOME to it"
  fi
  if has_nvcc && [[ -z ${CUTLASS_ROOT:-} ]]; then
    [[ -d $root/.deps/cutlass/include ]] || need_pip
    bash "$root/scripts/install-cutlass.sh" "$root/.deps/cutlass" >&2
  fi
}

need_pip() { python3 -m pip --version &>/dev/null || install_packages python3-pip; }

# By the names that import them.
extension_packages=(nanobind tvm_ffi)
test_packages=(torch numpy cloudpickle pytest xdist ml_dtypes yaml safetensors "${extension_packages[@]}")
on_macos || test_packages+=(triton onnx onnxscript onnxruntime expecttest)

# Exports WARPSMITH_PYTHON as a Python that has the named packages, in $venv if python3 lacks any.
need_python() {
  local probe='import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))'
  local python
  for python in ${WARPSMITH_PYTHON:+"$WARPSMITH_PYTHON"} "$venv/bin/python" python3; do
    if "$python" -c "$probe" "$@" 2>/dev/null; then
      export WARPSMITH_PYTHON=$python
      return
    fi
  done
  echo "Installing $* in ${venv#"$root"/}" >&2
  make_venv python3 && pip_install "$@" || return
  export WARPSMITH_PYTHON=$venv/bin/python
}

# Makes $venv from the given Python, unless it is there.
make_venv() {
  if [[ -x $venv/bin/python ]]; then return; fi
  "$1" -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
  "$1" -m venv "$venv"
}

pip_install() {
  set -- "${@/#xdist/pytest-xdist}"
  set -- "${@/#yaml/PyYAML}"
  set -- "${@/#tvm_ffi/apache-tvm-ffi}"
  "$venv/bin/python" -m pip install --quiet --constraint "$root/scripts/constraints.txt" "$@" |
    show_progress "installing Python packages" >&2
}

# Prints a Python that can build for the stable ABI, which nanobind has from 3.12.
abi3_python() {
  local probe='import sys, sysconfig
sys.exit(sys.version_info < (3, 12) or sysconfig.get_config_var("Py_GIL_DISABLED") == 1)'
  local python
  for python in ${WARPSMITH_PYTHON:+"$WARPSMITH_PYTHON"} "$root/.venv/bin/python" python3 python3.1{2..9} \
    "${PYENV_ROOT:-${HOME:-}/.pyenv}"/versions/3.1[2-9]*/bin/python; do
    if "$python" -c "$probe" 2>/dev/null; then
      command -v "$python"
      return
    fi
  done
  return 1
}

need_python_headers() {
  local headers
  headers=$("$1" -c 'import sysconfig; print(sysconfig.get_path("include"))')
  [[ -f $headers/Python.h ]] || install_packages python3-dev
}
