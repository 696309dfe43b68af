# Completion of ncc and ncc-run for bash.
_ncc() {
  local word
  COMPREPLY=()
  while read -r word; do
    if [[ $word == :files ]]; then
      compopt -o filenames 2>/dev/null
      mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$2")
    else
      COMPREPLY+=("$word")
    fi
  done < <("${1/#\~/$HOME}" completion --line "${COMP_LINE:0:COMP_POINT}" 2>/dev/null)
}
complete -o default -F _ncc ncc ncc-run
