#compdef ncc ncc-run
_ncc() {
  local -a found
  found=(${(f)"$(${~words[1]} completion --line "${words[1,CURRENT]}" 2>/dev/null)"})
  compadd -- ${found:#:files}
  if [[ $found[-1] == :files ]]; then _files; fi
}
if [[ $funcstack[1] == _ncc ]]; then _ncc; else compdef _ncc ncc ncc-run; fi
