# Bash completion for plerion. It asks the command's own help, so it knows what that build knows.
# shellcheck shell=bash

# Takes the program and a command's words. Prints what may follow them, one a line: the next word
# of each longer command, and each option, with "=" and its value's form if it takes one.
_plerion_terms() {
    local words=${*:2}
    ARGP_HELP_FMT=rmargin=1000 "$@" --help 2>/dev/null | sed -nE \
        -e 's/^  (-.,|   ) (--[^ ]+).*/\2/p' \
        -e "s/^  ${words:+$words }([a-z][^ ]*).*/\1/p"
}

_plerion() {
    local program=${1/#\~/$HOME} current=$2 previous=$3 words=() terms word
    terms=$(_plerion_terms "$program")
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if [[ $word != -* ]] && grep -qxF -- "$word" <<<"$terms"; then
            words+=("$word")
            terms=$(_plerion_terms "$program" "${words[@]}")
        fi
    done

    # Bash splits --option=value into three words.
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    local value=$'\n'$terms offered
    if [[ $previous == --* && $value == *$'\n'"$previous="* ]]; then
        value=${value#*$'\n'"$previous="}
        value=${value%%$'\n'*}
        [[ $value == *'|'* ]] && offered=${value//|/ }
    elif [[ $current == -* ]]; then
        offered=$(grep -o '^--[^=]*' <<<"$terms")
    else
        offered=$(grep -v '^--' <<<"$terms")
    fi
    mapfile -t COMPREPLY < <(compgen -W "${offered-}" -- "$current")
}

complete -o default -F _plerion plerion
