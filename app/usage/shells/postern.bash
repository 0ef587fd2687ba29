# shellcheck shell=bash
# Tab completion for postern. It needs the package bash-completion.
_postern() {
  # shellcheck disable=SC2034  # _init_completion sets it
  local cur prev words cword answer line
  _init_completion -n =: || return
  mapfile -t answer < <("${words[0]/#\~\//$HOME/}" internal-complete "${words[@]:1:cword-1}" \
    "$cur" 2>/dev/null)
  [[ $cur != --*=* ]] || cur=${cur#*=}
  case ${answer[0]-} in
    files) _filedir ;;
    directories) _filedir -d ;;
    command\ *)
      # _command_offset counts Bash's own words, which are split at = and : too.
      local word at=0
      for word in "${words[@]:0:${answer[0]#* }+1}"; do
        while [[ -n $word && $at -lt $COMP_CWORD ]]; do
          word=${word#"${COMP_WORDS[at]}"}
          at=$((at + 1))
        done
      done
      _command_offset "$at"
      ;;
    words)
      for line in "${answer[@]:1}"; do
        [[ $line != "$cur"* ]] || COMPREPLY+=("$(printf %q "${line%%$'\t'*}")")
      done
      ;;
  esac
}
complete -F _postern postern
