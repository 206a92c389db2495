# shellcheck shell=bash disable=SC2154
# Part of common.sh: building what a run needs. Everything goes to standard error, which leaves the
# output to results.
#
# The build folder only grows: from the judge alone, to CUDA with some families, to the whole library.
# So no run undoes another's work, and all that the folder holds is brought up to date each time.

cached() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt" 2>/dev/null || true; }

has_cuda_build() {
  [[ -f $build/build.ninja && $(cached WARPSMITH_CUDA) == ON && -n $(cached CMAKE_CUDA_FLAGS_RELEASE) ]]
}

# configure ON|OFF FAMILIES, where no families mean all.
configure() {
  local settings=("WARPSMITH_CUDA=$1" "WARPSMITH_FAMILIES=$2" "WARPSMITH_ARCH=$arch") setting configured=true
  if on_macos; then
    local metal_cpp=${METAL_CPP:-$root/.deps/metal-cpp}
    [[ $metal_cpp == /* ]] || metal_cpp=$PWD/$metal_cpp
    settings+=("METAL_CPP:PATH=${metal_cpp%/}")
  fi
  for setting in "${settings[@]}"; do
    [[ $(cached "${setting%%[:=]*}") == "${setting#*=}" ]] || configured=false
  done
  if [[ $1 == ON ]] && ! has_cuda_build; then configured=false; fi
  if [[ ! -f $build/build.ninja ]] || ! $configured; then
    (cd "$root" && cmake --preset release --log-level=WARNING "${settings[@]/#/-D}" >&2) || {
      rm -f "$build/build.ninja" # It is not that of the settings, which CMake has kept.
      fail "CMake failed"
    }
  fi
}

compile() {
  local jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}
  cmake --build "$build" --parallel "$jobs" --target "$@" >&2 || fail "the build failed"
}

prepare_build() {
  if $clean; then rm -rf "$build"; fi
  install_build_tools
}

configure_whole() { if has_nvcc; then configure ON ""; else configure OFF ""; fi; }

build_everything() {
  prepare_build
  install_cuda_tools --for-driver
  configure_whole
  compile all
}

# Whether the arguments may choose ops, as a name or the value of --solution does.
has_operands() {
  local word
  for word in ${passed_on[@]+"${passed_on[@]}"}; do
    if [[ $word != -* || $word == *=* ]]; then return; fi
  done
  [[ -n ${SOLUTIONS_DIR:-} ]] && ! $build_only
}

# Builds the judge, asks it which families this run of a subcommand lacks, and builds those.
build_named_families() {
  local families=none built_for unbuilt errors status=0
  if has_cuda_build; then families=$(cached WARPSMITH_FAMILIES); fi
  built_for=$(cached WARPSMITH_BUILT_FOR)
  configure ON "$families"
  if [[ -n $built_for && $(cached WARPSMITH_BUILT_FOR) != "$built_for" ]]; then # No CUDA code carries over.
    families=none
    configure ON $families
  fi
  compile warpsmith_cli
  if $list || [[ -z $families ]]; then return; fi

  errors=$(mktemp)
  unbuilt=$("$warpsmith" "$1" --print-unbuilt ${passed_on[@]+"${passed_on[@]}"} 2>"$errors") || status=$?
  if ((status)); then cat "$errors" >&2; fi
  rm "$errors"
  if ((status)); then exit $status; fi
  if [[ -z $unbuilt ]]; then return; fi
  echo "Building the CUDA code of $unbuilt" >&2
  if [[ $families != none ]]; then unbuilt=$families,$unbuilt; fi
  configure ON "$unbuilt"
  compile warpsmith_cli
}

# Builds the command, and what this run of a subcommand needs of the library.
build_for_run() {
  if ! has_gpu && ! $build_only && [[ $arch == native ]]; then
    has_cuda_build || configure OFF ""
  else
    install_cuda_tools --for-driver
    if has_nvcc && { $list || has_operands; }; then
      build_named_families "$1"
      return
    fi
    configure_whole
  fi
  compile warpsmith_cli
}

# Builds the Python functions for WARPSMITH_PYTHON, which need_python has found or made since CMake ran.
build_extension() {
  has_nvcc || return 0
  need_python_headers "$WARPSMITH_PYTHON"
  cmake -S "$root" -B "$build" --log-level=WARNING "-DPython_EXECUTABLE=$(command -v "$WARPSMITH_PYTHON")" >&2 ||
    fail "CMake failed"
  compile all
}
