# shellcheck shell=bash
# Configures and builds the presets of CMakePresets.json.
: "${root:?}"

# Clang builds the tests about twice as fast as GCC, but its sanitizers are a separate package.
has_clang_with_sanitizers() {
  command -v clang++-19 >/dev/null &&
    echo 'int main() {}' |
    clang++-19 -fsanitize=address,undefined -x c++ - -o /dev/null 2>/dev/null
}

# configure PRESET: does nothing unless the settings have changed. Ninja sees to other changes.
configure() {
  local stamp=$root/build/$1/dev-settings settings
  local options=(-DPOSTERN_WERROR="${POSTERN_WERROR:-OFF}")
  if [[ $1 == test && -z ${CXX:-} ]] && has_clang_with_sanitizers; then
    options+=(-DCMAKE_CXX_COMPILER=clang++-19 -DPOSTERN_PCH=ON)
  fi
  settings="$root ${CXX:-} ${options[*]} $(cksum <"$root/CMakePresets.json")"
  [[ ! -f $stamp || $(<"$stamp") != "$settings" ]] || return 0
  rm -f "$stamp"
  cmake --fresh --log-level=WARNING -S "$root" --preset "$1" "${options[@]}" || return
  echo "$settings" >"$stamp"
}

# build PRESET TARGET...
build() {
  mkdir -p "$root/build/$1"
  # Two Ninjas in one directory would spoil each other's files.
  (
    flock 9
    configure "$1" &&
      cmake --build "$root/build/$1" -j "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
        --target "${@:2}" -- -k 0
  ) 9>"$root/build/$1/dev-lock"
}
