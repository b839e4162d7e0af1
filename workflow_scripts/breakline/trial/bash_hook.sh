# shellcheck shell=bash
# Read by every bash in a trial, through BASH_ENV. It reports the failures that a later command would hide.
# It only looks on: `set -o pipefail` would change which branches a script takes.

# Runs before each simple command, with its line, its text and the statuses of the last pipeline.
_breakline_look() {
    local IFS=' ' source=${BASH_SOURCE[1]-} line=$1 command=$2 statuses
    statuses="${*:3:$# - 3}"
    if [[ $statuses == *[1-9]* ]]; then _breakline_judge "$statuses"; fi
    if [[ $source != "$_breakline_source" ]]; then _breakline_enter "$source"; fi
    _breakline_statuses=$statuses _breakline_commands[++_breakline_count % 16]="$line $command"
    case $command in
        trap\ *RETURN*) set +T ;;  # or the functions that it calls would inherit that trap
        trap\ *EXIT* | trap\ *\ 0) _breakline_shell=$BASHPID ;;
    esac
    # No command follows the last pipeline of a subshell, unless it has a trap.
    if [[ $BASHPID != "$_breakline_shell" ]] && _breakline_in_pipeline; then
        _breakline_shell=$BASHPID
        trap '{ :; } 2>/dev/null' EXIT
    fi
    return 0
}

_breakline_enter() {
    _breakline_source=$1
    if [[ -f $1 && -w ${BREAKLINE_NOTES-} && $_breakline_noted != *"<$1>"* ]]; then
        _breakline_noted+="<$1>"
        if [[ $1 == /* ]]; then echo "script $1"; else echo "script $PWD/$1"; fi >>"$BREAKLINE_NOTES"
    fi
}

# Whether an earlier stage of the coming command has started: a child is newer than any in the background.
_breakline_in_pipeline() {
    local children=
    read -r children <"/proc/$BASHPID/task/$BASHPID/children" || :
    [[ -n $children ]] && ((${children##* } > ${!:-0}))
}

_breakline_judge() {
    local last=${_breakline_commands[_breakline_count % 16]-} name stages=() stage
    if [[ $1 == *" "* ]]; then
        [[ $1 != "$_breakline_statuses" ]] || return 0
        # The pipelines of a file that the site or a package provides are its own affair.
        [[ $_breakline_source != /* || $_breakline_source == "$0" || $_breakline_source == "$_breakline_start"/* ]] ||
            return 0
    else
        name=${last#* } name=${name#\"}
        if [[ $name == '$'[A-Za-z_\{]* ]]; then  # as in $LAUNCHER ./app
            name=${name#?} name=${name#\{} name=${name%%[!A-Za-z0-9_]*}
            if [[ $name == [A-Za-z_]* && ${!name-} == *@(srun|mpirun|mpiexec)* ]]; then last="0 ${!name}"; fi
        fi
        (($1 > 128)) || [[ $last == *@(srun|mpirun|mpiexec)* ]] || return 0
        if [[ $1 == "$_breakline_statuses" ]]; then
            [[ -r /proc/$BASHPID/task/$BASHPID/children ]] && ! _breakline_in_pipeline || return 0
        fi
    fi
    for stage in $1; do
        stages=("${_breakline_commands[(_breakline_count - ${#stages[@]} + 16) % 16]-}" ${stages[@]+"${stages[@]}"})
    done
    stages[${#stages[@]} - 1]=$last
    printf -v stage '\x1f%.400s' "${stages[@]}"
    printf '%s\x1e' "$1$stage" >>"$BREAKLINE_FAILURES" || :
}

_breakline_is_wanted() {
    # A single command has nothing to hide behind, and `rank` is Breakline's own wrapper.
    [[ -w ${BREAKLINE_FAILURES-} && $0 != rank && ${BASH_EXECUTION_STRING-;} == *[\|\;\&$'\n']* ]] || return
    # An installed program answers for its own status.
    [[ -n ${BASH_EXECUTION_STRING-} || $0 == *.sh || $0 != /*@(bin|libexec|shims)/* ]]
}

# The redirections keep all this out of `set -x`, and each last argument keeps $_ as it was.
{
    if [[ -r ${BREAKLINE_BASH_ENV-} ]]; then . "$BREAKLINE_BASH_ENV"; fi
    if _breakline_is_wanted; then
        _breakline_commands=() _breakline_count=0 _breakline_statuses=0 _breakline_source= _breakline_noted=
        _breakline_start=$PWD _breakline_shell=$BASHPID
        # These traps give the last pipeline of a script or a function a command to follow it.
        if [[ ${BASH_EXECUTION_STRING-|} == *\|* ]]; then trap '{ :; } 2>/dev/null' EXIT; fi
        set -T
        trap '{ : "$_"; } 2>/dev/null' RETURN
        trap '{ _breakline_look "$LINENO" "$BASH_COMMAND" "${PIPESTATUS[@]-0}" "$_"; } 2>/dev/null' DEBUG
    fi
} 2>/dev/null
