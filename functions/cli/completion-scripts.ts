// Each script hands the words up to the cursor to complete.ts, and evaluates none of them.

import { COMPLETE, PATHS } from './complete.js';

const bash = `# bash completion for certrotor
_certrotor() {
  local word line glue= words=() current=$2
  # Bash breaks a word at = and :, which are put together again here.
  for word in "\${COMP_WORDS[@]:0:COMP_CWORD}" "$current"; do
    if [[ $glue || $word == [=:] ]]; then words[\${#words[@]}-1]+=$word; else words+=("$word"); fi
    if [[ $word == [=:] ]]; then glue=1; else glue=; fi
  done
  if [[ \${COMP_WORDS[COMP_CWORD]} == [=:] && -z $current ]]; then
    unset "words[\${#words[@]}-1]"
    words[\${#words[@]}-1]+=\${COMP_WORDS[COMP_CWORD]}
  fi
  COMPREPLY=()
  while IFS=$'\\t' read -r word line; do
    if [[ $word == ${PATHS} ]]; then
      compopt -o filenames 2>/dev/null
      while IFS= read -r line; do COMPREPLY+=("$line"); done < <(compgen -f -- "$current")
    else
      COMPREPLY+=("\${word#*=}")
    fi
  done < <(command certrotor ${COMPLETE} "\${words[@]:1}" 2>/dev/null)
}
complete -F _certrotor certrotor
`;

const zsh = `#compdef certrotor
_certrotor() {
  local -a found
  found=(\${(f)"$(command certrotor ${COMPLETE} "\${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
  if [[ $found[1] == ${PATHS} ]]; then
    compset -P '--[^=]#='
    _files
  else
    found=("\${(@)found/$'\\t'/:}")
    _describe certrotor found
  fi
}
if [[ $funcstack[1] == _certrotor ]]; then _certrotor "$@"; else compdef _certrotor certrotor; fi
`;

const fish = `# fish completion for certrotor
function __certrotor_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l found (command certrotor ${COMPLETE} $words[2..] "$current" 2>/dev/null)
    if test "$found[1]" = ${PATHS}
        set -l flag (string match -r -- '^--[^=]*=' "$current")
        printf '%s\\n' "$flag"(__fish_complete_path (string replace -r -- '^--[^=]*=' '' "$current"))
    else
        string join \\n -- $found
    end
end
complete -c certrotor -f -a '(__certrotor_complete)'
`;

export const SCRIPTS = { bash, zsh, fish } as const;
