# shellcheck shell=bash
# Shared by run-bench.sh and run-tests.sh: their flags, and running the command.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build
warpsmith=$build/bin/warpsmith
venv=$root/.venv

# shellcheck source=scripts/tools.sh
source "$root/scripts/tools.sh"
# shellcheck source=scripts/build.sh
source "$root/scripts/build.sh"

fail() {
  echo "$(basename "$0"): $1" >&2
  exit 2
}

usage() {
  cat <<EOF
Usage: $0 [OP|FAMILY|PATTERN ...] [flags]
${summary:-}

  -l        list the ops
  -b        build only: the named ops' families, or else the whole library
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

install_peers() {
  if $triton; then
    need_python torch numpy triton || fail "could not install PyTorch and Triton"
  elif $compare; then
    need_python torch numpy || echo "PyTorch could not be installed." >&2
  fi
}

# Runs a subcommand of the CLI, unless -l or -b asks for something else.
run_cli() {
  prepare_build
  if ! $build_only && ! $list; then install_peers; fi
  if [[ -z ${WARPSMITH_PYTHON:-} && -x $venv/bin/python ]] && ! has_torch; then
    export WARPSMITH_PYTHON=$venv/bin/python
  fi
  build_for_run "$1"
  if $build_only; then exit 0; fi
  if $list; then exec "$warpsmith" list ${passed_on[@]+"${passed_on[@]}"}; fi
  exec "$warpsmith" "$1" ${passed_on[@]+"${passed_on[@]}"}
}
