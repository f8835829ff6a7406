# shellcheck shell=bash
# Completion for hearth, hearthd and hearth-convert. Commands and flags come from their --help.

_hearth() {
  local current=${COMP_WORDS[COMP_CWORD]} command=("$1") help word words=""
  help=$("$1" --help 2>/dev/null)
  local at=1 next=1
  for (( ; at < COMP_CWORD; at++)); do
    word=${COMP_WORDS[at]}
    if [[ $word =~ ^[a-z]+$ && $help == *Subcommands:*$'\n'"  $word "* ]]; then
      command+=("$word")
      help=$("${command[@]}" --help 2>/dev/null)
      next=$((at + 1))
    fi
  done
  if [[ $current == -* ]]; then
    words=$(grep -oE '^ +(-[a-z],)?--[a-z-]+(,--[a-z-]+)?' <<<"$help" | grep -oE -- '--[a-z-]+')
  elif [[ $help == *Subcommands:* ]]; then
    words=$(sed -n '/^Subcommands:/,/^$/s/^  \([a-z]*\) .*/\1/p' <<<"$help")
  elif ((COMP_CWORD == next)) && [[ $help == *$'\n  NAME '* ]]; then
    words=$("$1" list 2>/dev/null | sed '1d; s/  .*//')
  fi
  # Not compgen, which would expand a model's name.
  COMPREPLY=()
  while read -r word; do
    [[ -z $word || $word != "$current"* ]] || COMPREPLY+=("$(printf %q "$word")")
  done <<<"$words"
}

complete -o default -F _hearth hearth hearthd hearth-convert
