# shellcheck shell=bash
# Shared by run-bench.sh and run-tests.sh: their flags, installing what is missing, and the build.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build
warpsmith=$build/bin/warpsmith

fail() {
  echo "$(basename "$0"): $1" >&2
  exit 2
}

usage() {
  cat <<EOF
Usage: $0 [OP|FAMILY|PATTERN ...] [flags]
$summary

  -l        list the ops
  -b        build only
  -c        clean first
  -a ARCH   build for this architecture, such as 89 (default: this machine's GPU)
  -B        full benchmark sizes (default: quick sizes)
  -C        compare with every peer
  -T        the Triton solutions, in Triton's interpreter if there is no GPU
  -A        include stubs in the table

Anything else goes to build/bin/warpsmith, such as --solution FILE or --json FILE.
EOF
}

# Sets list, build_only, clean, compare, triton and arch, and leaves the rest in the array passed_on.
parse_flags() {
  list=false build_only=false clean=false compare=false triton=false arch=${WARPSMITH_ARCH:-native} passed_on=()
  while (($#)); do
    case $1 in
      -h | --help) usage && exit 0 ;;
      -l) list=true ;;
      -b) build_only=true ;;
      -c) clean=true ;;
      -a) (($# > 1)) || fail "-a needs an architecture, such as 89"; arch=$2; shift ;;
      -C) compare=true; passed_on+=("$1") ;;
      -T | --triton | triton | --backend=triton | --solution=*.py) triton=true; passed_on+=("$1") ;;
      --solution) if [[ ${2:-} == *.py ]]; then triton=true; fi; passed_on+=("$1") ;;
      -[lbcaBCAT]?*) # Several flags in one word, or -a89.
        if [[ $1 == -a* ]]; then set -- -a "${1:2}" "${@:2}"; else set -- "${1:0:2}" "-${1:2}" "${@:2}"; fi
        continue
        ;;
      *) passed_on+=("$1") ;;
    esac
    shift
  done
  local one='(sm_)?([89][0-9]|1[0-9][0-9])a?'
  [[ $arch =~ ^(native|$one([,\;]$one)*)$ ]] ||
    fail "the architecture is '$arch', but must be a compute capability from 80 up, such as 89 or 80,90"
}

has_command() { command -v "$1" >/dev/null; }

on_macos() { [[ $(uname) == Darwin ]]; }

has_header() { "${CXX:-c++}" -x c++ -E - <<<"#if !__has_include(<$1>)"$'\n#error\n#endif' &>/dev/null; }

has_nvcc() { has_command nvcc || [[ -x ${CUDA_HOME:-${CUDA_PATH:-/usr/local/cuda}}/bin/nvcc ]]; }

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
  if has_nvcc && [[ -z ${CUTLASS_ROOT:-} && ! -d $root/.deps/cutlass/include ]]; then
    python3 -m pip --version &>/dev/null || missing+=(python3-pip)
  fi
  install_packages ${missing[@]+"${missing[@]}"}
  if has_nvcc && [[ -z ${CUTLASS_ROOT:-} ]]; then
    bash "$root/scripts/install-cutlass.sh" "$root/.deps/cutlass" >&2
  fi
}

test_packages=(torch numpy cloudpickle pytest xdist ml_dtypes nanobind)
on_macos || test_packages+=(triton onnx onnxscript onnxruntime expecttest)

# Exports WARPSMITH_PYTHON as a Python that has the named packages, in .venv if python3 lacks any.
need_python() {
  local probe='import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))'
  local python
  for python in ${WARPSMITH_PYTHON:+"$WARPSMITH_PYTHON"} "$root/.venv/bin/python" python3; do
    if "$python" -c "$probe" "$@" 2>/dev/null; then
      export WARPSMITH_PYTHON=$python
      return
    fi
  done
  echo "Installing $* in .venv" >&2
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
  [[ -x $root/.venv/bin/python ]] || python3 -m venv "$root/.venv" || return
  "$root/.venv/bin/python" -m pip install --quiet --constraint "$root/scripts/constraints.txt" \
    "${@/#xdist/pytest-xdist}" >&2 || return
  export WARPSMITH_PYTHON=$root/.venv/bin/python
}

# Builds the named targets. Everything goes to standard error, which leaves the output to results.
build_targets() {
  if $clean; then rm -rf "$build"; fi
  install_build_tools
  local settings=("WARPSMITH_ARCH:STRING=$arch") setting configured=true
  if on_macos; then
    local metal_cpp=${METAL_CPP:-$root/.deps/metal-cpp}
    [[ $metal_cpp == /* ]] || metal_cpp=$PWD/$metal_cpp
    settings+=("METAL_CPP:PATH=${metal_cpp%/}")
  fi
  for setting in "${settings[@]}"; do grep -qsxF "$setting" "$build/CMakeCache.txt" || configured=false; done
  if [[ ! -f $build/build.ninja ]] || ! $configured; then
    (cd "$root" && cmake --preset release --log-level=WARNING "${settings[@]/#/-D}" >&2) || fail "CMake failed"
  fi
  cmake --build "$build" --parallel "$(getconf _NPROCESSORS_ONLN)" --target "$@" >&2 || fail "the build failed"
  if [[ -z ${WARPSMITH_PYTHON:-} && -x $root/.venv/bin/python ]] && ! has_torch; then
    export WARPSMITH_PYTHON=$root/.venv/bin/python
  fi
}

# Builds the Python functions for WARPSMITH_PYTHON, which need_python has found or made since CMake ran.
build_extension() {
  has_nvcc || return 0
  local headers
  headers=$("$WARPSMITH_PYTHON" -c 'import sysconfig; print(sysconfig.get_path("include"))')
  [[ -f $headers/Python.h ]] || install_packages python3-dev
  cmake -S "$root" -B "$build" --log-level=WARNING "-DPython_EXECUTABLE=$(command -v "$WARPSMITH_PYTHON")" >&2 ||
    fail "CMake failed"
  cmake --build "$build" --parallel "$(getconf _NPROCESSORS_ONLN)" >&2 || fail "the build failed"
}

has_torch() { python3 -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("torch"))'; }

# Runs a subcommand of the CLI, unless -l or -b asks for something else.
run_cli() {
  build_targets warpsmith_cli
  if $build_only; then exit 0; fi
  if $list; then exec "$warpsmith" list ${passed_on[@]+"${passed_on[@]}"}; fi
  if $triton; then
    need_python torch numpy triton || fail "could not install PyTorch and Triton"
  elif $compare; then
    need_python torch numpy || echo "PyTorch could not be installed." >&2
  fi
  exec "$warpsmith" "$1" ${passed_on[@]+"${passed_on[@]}"}
}
