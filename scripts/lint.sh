# shellcheck shell=bash
# Runs the linters from the top of the checkout.
: "${python:?}" "${tools:?}"

# The tracked and new files that match git's pathspecs, each ended by a NUL.
files_matching() {
  local file
  git ls-files -z --cached --others --exclude-standard -- "$@" |
    while IFS= read -rd '' file; do
      if [[ -f $file ]]; then printf '%s\0' "$file"; fi
    done
}

lint_with_clang_format() {
  files_matching '*.cpp' '*.hpp' | xargs -0 clang-format-19 --dry-run --Werror
}

lint_with_shellcheck() {
  {
    files_matching '*.sh'
    git grep -zlI --untracked -E '^#!.*[/ ](ba)?sh$' -- ':!*.*'
    printf '.ci/run\0'
  } | xargs -0 shellcheck --external-sources
}

lint_with_flake8() { files_matching '*.py' | xargs -0 "$python" -m flake8; }

lint_with_mypy() {
  files_matching '*.py' ':!tests' |
    xargs -0 "$python" -m mypy --strict --no-error-summary --cache-dir build/mypy
}

# Only Debian's own build of Node looks for modules where Debian's eslint has them.
lint_with_eslint() {
  files_matching '*.js' | NODE_PATH=/usr/share/nodejs xargs -0 eslint --format unix
}

lint_with_tsc() { tsc --checkJs --strict --project app/console; }

# GCC 12 lays out a coroutine's frame wrongly when a condition awaits (GCC bug 106188).
lint_with_awaits() {
  ! git grep -nE --untracked '\b(if|while|switch) \([!(*]*co_await' -- '*.cpp' '*.hpp' ||
    { say "give the result of co_await a name before testing it" && false; }
}

lint_with_clang_tidy() {
  configure lint && cmake --build build/lint --target build.ninja >/dev/null &&
    "$python" scripts/tidy.py build/lint "$tools/tidy"
}

# Runs every linter, even after one has failed.
run_linters() {
  local linter failed=()
  for linter in clang-format shellcheck flake8 mypy eslint tsc awaits clang-tidy; do
    say "$linter"
    "lint_with_${linter/-/_}" || failed+=("$linter")
  done
  [[ ${#failed[@]} -eq 0 ]] || die "findings from: ${failed[*]}"
}
