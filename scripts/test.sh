# shellcheck shell=bash
# Runs tests from the top of the checkout, and counts their results.
: "${python:?}" "${tools:?}"

# Collects results until the script exits, then prints their sum. A script that this one starts adds
# to the same tally, and leaves the printing to this one.
begin_tally() {
  owns_tally=false
  if [[ -z ${POSTERN_TALLY:-} ]]; then
    POSTERN_TALLY=$(mktemp)
    export POSTERN_TALLY
    owns_tally=true
  fi
  failures_before=$(tally_sum 2)
  trap end_tally EXIT
  trap 'exit 130' INT
  trap 'exit 143' TERM
}

# tally PASSED FAILED SKIPPED WHAT
tally() { echo "$*" >>"$POSTERN_TALLY"; }

tally_sum() { awk -v column="$1" '{sum += $column} END {print sum + 0}' "$POSTERN_TALLY"; }

end_tally() {
  local status=$? skipped
  if [[ $status -ne 0 && $(tally_sum 2) -eq $failures_before ]]; then
    tally 0 1 0 "$0${task:+ $task}, which stopped with status $status"
  fi
  [[ $(tally_sum 2) -eq $failures_before ]] || status=1
  if $owns_tally; then
    awk '$2 > 0 {$1 = $2 = $3 = ""; sub(/^ +/, ""); print "FAILED: " $0}' "$POSTERN_TALLY"
    sed -n 's/^0 0 0 NOT RUN: /NOT RUN: /p' "$POSTERN_TALLY"
    skipped=", $(tally_sum 3) skipped"
    echo "$(tally_sum 1) passed, $(tally_sum 2) failed${skipped#, 0 skipped}"
    rm -f "$POSTERN_TALLY"
  fi
  exit "$status"
}

# tally_run STATUS PASSED FAILED SKIPPED WHAT: a crash or a leak fails a run in which no test did.
tally_run() { tally "$2" "$(($1 != 0 && $3 == 0 ? 1 : $3))" "${@:4}"; }

# The number in front of the words, in the text.
number_before() { if [[ $2 =~ ([0-9]+)\ $1 ]]; then echo "${BASH_REMATCH[1]}"; else echo 0; fi; }

# run_unit_tests BUILD_DIRECTORY
run_unit_tests() {
  local directory program status summary passed
  for directory in tests/unit/*/; do
    compgen -G "$directory*.cpp" >/dev/null || continue
    program=$1/tests/unit/unit_$(basename "$directory")
    echo "$program"
    status=0
    timeout --foreground 600 "$program" </dev/null 2>&1 | tee "$program.log" || status=$?
    summary=$(grep -aE '^(All tests passed|test cases:)' "$program.log" | tail -n 1) || true
    passed=$(number_before '(passed|test case)' "$summary")
    tally_run "$status" "$passed" "$(number_before failed "$summary")" 0 "$program"
  done
}

fuzz_target_names() { basename -s .cpp fuzz/*/*.cpp; }

# replay_seeds BUILD_DIRECTORY: a target with no seeds fails.
replay_seeds() {
  local name seeds
  for name in $(fuzz_target_names); do
    seeds=("fuzz/corpus/$name"/*)
    if timeout --foreground 600 "$1/fuzz/fuzz_$name" "${seeds[@]}" </dev/null; then
      echo "fuzz_$name holds for its ${#seeds[@]} seeds"
      tally 1 0 0 "the seeds of fuzz_$name"
    else
      tally 0 1 0 "the seeds of fuzz_$name"
    fi
  done
}

# The tests in a JUnit report that called `cannot_run_here`, each with its reason.
tests_that_cannot_run() {
  local mark='<skipped [^>]*message="cannot run on this machine: '
  [[ -f $1 ]] || return 0
  sed 's/<testcase /\n/g' "$1" | sed -nE "s/^[^>]* name=\"([^\"]*)\"[^>]*>$mark([^\"]*)\".*/\1 (\2)/p"
}

# run_pytest BINARY ARGUMENT...
run_pytest() {
  local report=$1.junit.xml status=0 tests=0 failures=0 errors=0 skipped=0 count not_run
  rm -f "$report"
  POSTERN_BINARY=$PWD/$1 POSTERN_TOOLS=$tools \
    "$python" -m pytest -q -n auto --maxprocesses 8 --dist loadgroup --junitxml "$report" \
    "${@:2}" || status=$?
  for count in tests failures errors skipped; do
    if [[ -f $report && $(head -c 1000 "$report") =~ \ $count=\"([0-9]+)\" ]]; then
      printf -v "$count" %s "${BASH_REMATCH[1]}"
    fi
  done
  mapfile -t not_run < <(tests_that_cannot_run "$report")
  for count in "${not_run[@]}"; do tally 0 0 0 "NOT RUN: $count"; done
  tally_run "$status" $((tests - failures - errors - skipped)) $((failures + errors)) \
    $((skipped - ${#not_run[@]})) "the black-box tests of $1"
}
