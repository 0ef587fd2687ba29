#compdef postern
# Tab completion for postern.
_postern() {
  local -a answer described
  local line program=${(Q)words[1]}
  answer=("${(@f)$(${program/#\~\//$HOME/} internal-complete \
    "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")
  [[ $answer[1] == command* ]] || compset -P 1 '--*='
  case $answer[1] in
    files) _files ;;
    directories) _files -/ ;;
    command\ *)
      local -i skipped=$(( ${answer[1]#* } + 1 ))
      shift $skipped words
      (( CURRENT -= skipped ))
      _normal
      ;;
    words)
      for line in "${(@)answer[2,-1]}"; do
        described+=("${${${line//:/\\:}%$'\t'}/$'\t'/:}")
      done
      _describe postern described
      ;;
  esac
}

if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
  _postern "$@"
else
  compdef _postern postern
fi
