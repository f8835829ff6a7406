# shellcheck shell=bash
# What quickstart, test and lint share. Each step does nothing when its work is already done.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/hearth

say() { printf '==> %s\n' "$*" >&2; }

fail() {
  printf '%s: %s\n' "$(basename "$0")" "$*" >&2
  exit 1
}

# install_packages GROUP...: the groups of tools/packages.txt.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    say "No apt-get here: install the equivalents of tools/packages.txt yourself"
    return
  fi
  local group package missing=() sudo=()
  while read -r group package; do
    [[ " $* " == *" ${group%-"$(uname -m)"} "* ]] || continue
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done <"$root/tools/packages.txt"
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "as root, run: apt-get install ${missing[*]}"
    sudo=(sudo)
  fi
  say "Installing ${missing[*]}"
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Compiling takes up to 1 GB a job, and devices have little.
build_jobs() {
  local gigabytes
  gigabytes=$(awk '/^MemTotal/ { print int($2 / 1e6) }' /proc/meminfo)
  echo $((gigabytes < 1 ? 1 : gigabytes < $(nproc) ? gigabytes : $(nproc)))
}

# build PRESET FOLDER [CMAKE OPTION...] -- TARGET...
build() {
  local preset=$1 folder=$2 options=()
  shift 2
  while [[ $1 != -- ]]; do
    options+=("$1")
    shift
  done
  shift
  cmake -S "$root" --preset "$preset" --log-level=WARNING "${options[@]}" >/dev/null
  cmake --build "$folder" -j "$(build_jobs)" --target "$@" -- -k 0 >&2
}

# What test and lint both build, so that neither undoes the other's work.
build_checked() { build release "$root/build" -DHEARTH_BUILD_TESTS=ON -DHEARTH_WERROR=ON -- "$@"; }

# python_environment REQUIREMENTS...: prints the bin folder of an environment that has them.
python_environment() {
  local folder
  folder=$cache/venv-$(cat "$@" | sha256sum | cut -c1-12)
  if [[ ! -e $folder/complete ]]; then
    say "Installing Python packages into $folder"
    local requirements=() file
    for file; do requirements+=(-r "$file"); done
    python3 -m venv --clear "$folder" >&2 || return
    "$folder/bin/pip" install --quiet "${requirements[@]}" >&2 || return
    touch "$folder/complete"
  fi
  echo "$folder/bin"
}
