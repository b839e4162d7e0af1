# shellcheck shell=bash
# Read by every bash in a trial, through BASH_ENV. It reports the failures that a later command would hide.
# It only looks on: `set -o pipefail` would change which branches a script takes.

_breakline_watch() {
    # The redirections keep it out of `set -x`, and its last argument keeps $_ as it was.
    local look='{ _breakline_look "$BASH_COMMAND" "${*-}" "${PIPESTATUS[@]-0}" "$_"; } 2>/dev/null'
    if [[ $1 == *x* ]]; then
        trap "$look ${BASH_XTRACEFD:+$BASH_XTRACEFD>/dev/null}" DEBUG
    else
        # A loop of tests and sums must stay quick. Any other test than `case` would change the statuses.
        trap 'case $((BASHPID-_breakline_quick_in))${BASH_COMMAND%% *}${BASH_COMMAND: -1} in 0[[\(]*|0for?|0*=\$\(\(*\));;*)'"$look;esac" DEBUG
    fi
}

# Runs before a simple command, with its text, the arguments of its function and the last pipeline's statuses.
_breakline_look() {
    local IFS=' ' source=${BASH_SOURCE[1]-} command=$1 statuses is_later_stage=
    statuses="${*:3:$# - 3}"
    if [[ $BASHPID != "$_breakline_shell" ]]; then _breakline_enter_subshell "$statuses"; fi
    if [[ ${!:-} != "$_breakline_newest" ]]; then
        _breakline_newest=$! _breakline_background+=("$! $_breakline_last")
        _breakline_stages=() _breakline_last=
    fi
    if _breakline_has_new_child; then is_later_stage=1; fi
    if [[ -z $is_later_stage || $statuses != "$_breakline_statuses" ]]; then
        if [[ $statuses == *[1-9]* ]]; then _breakline_judge "$statuses"; fi
        _breakline_stages=()
    fi
    if [[ $source != "$_breakline_source" ]]; then _breakline_enter_file "$source"; fi
    _breakline_statuses=$statuses _breakline_last=$command _breakline_quick_in=0
    if [[ $command == *\$* ]]; then _breakline_spell_out "$command" "$2"; fi
    if [[ -n $is_later_stage ]] || _breakline_has_new_pipe; then
        # A function runs in a subshell, which tells of its own last command.
        if declare -F -- "${command%% *}" >/dev/null; then command=; fi
        # An earlier stage that is no simple command has no name.
        if [[ -n $is_later_stage ]] && ((${#_breakline_stages[@]} == 0)); then _breakline_stages=(""); fi
        _breakline_stages+=("$command")
        if [[ -z $_breakline_has_trap ]]; then _breakline_look_at_exit; fi
    elif [[ ${command%% *}${command: -1} == @([[\(]*|for?|*=\$\(\(*\)) ]]; then
        _breakline_last=
        # A stage must see the end of its last command.
        if [[ -z $_breakline_is_piped ]]; then _breakline_quick_in=$BASHPID; fi
    fi
    case $command in
        *trap\ *RETURN*) set +T ;;  # or the functions that it calls would inherit that trap
        *trap\ *) _breakline_has_trap=1 ;;
        set\ -*x*) _breakline_watch x ;;
        wait) _breakline_await ;;
    esac
    return 0
}

# No command follows the last pipeline of a shell, unless it has a trap. One of its own replaces this.
_breakline_look_at_exit() {
    _breakline_has_trap=1
    trap '{ :; } 2>/dev/null' EXIT
}

_breakline_enter_subshell() {
    _breakline_shell=$BASHPID _breakline_statuses=$1 _breakline_newest=${!:-} _breakline_has_trap=
    _breakline_stages=() _breakline_background=() _breakline_last= _breakline_is_piped=
    if [[ -p /dev/stdout && ! /dev/stdout -ef /proc/$$/fd/1 ]]; then
        _breakline_is_piped=1
        _breakline_look_at_exit
    fi
}

_breakline_enter_file() {
    _breakline_source=$1
    if [[ -f $1 && -w ${BREAKLINE_NOTES-} && $_breakline_noted != *"<$1>"* ]]; then
        _breakline_noted+="<$1>"
        if [[ $1 == /* ]]; then echo "script $1"; else echo "script $PWD/$1"; fi >>"$BREAKLINE_NOTES"
    fi
}

# An earlier stage of the coming command has started, if a child is newer than any in the background.
_breakline_has_new_child() {
    local children=
    read -r children <"/proc/$BASHPID/task/$BASHPID/children" || :
    [[ -n $children ]] && ((${children##* } > ${!:-0}))
}

# The coming command is a stage, if the shell holds both ends of a pipe.
_breakline_has_new_pipe() {
    local end
    for end in 3 4 5 6 7; do
        if [[ -p /dev/fd/$end && /dev/fd/$end -ef /dev/fd/$((end + 1)) ]]; then return 0; fi
    done
    return 1
}

# As in `$LAUNCHER ./app`, and in a function that runs "$@".
_breakline_spell_out() {
    local word=$1 value=
    while [[ ${word%% *} == [A-Za-z_]*=* && $word == *" "* ]]; do word=${word#* }; done
    word=${word#time } word=${word#\"}
    [[ $word == \$* ]] || return 0
    word=${word#?} word=${word#\{}
    case $word in
        [@*1]*) value=$2 ;;
        [A-Za-z_]*) word=${word%%[!A-Za-z0-9_]*} value=${!word-} ;;
    esac
    if [[ $value == *@(srun|mpirun|mpiexec)* ]]; then _breakline_last=$value; fi
}

_breakline_report() {
    local stages
    printf -v stages '\x1f%.400s' "${@:2}"
    printf '%s\x1e' "$1$stages" >>"$BREAKLINE_FAILURES" || :
}

_breakline_judge() {
    if [[ $1 != *" "* ]]; then
        if [[ -n $_breakline_last ]] && { (($1 > 128)) || [[ $_breakline_last == *@(srun|mpirun|mpiexec)* ]]; }; then
            _breakline_report "$1" "$_breakline_last"
        fi
    # The pipelines of a file that the site or a package provides are its own affair.
    elif [[ $_breakline_source != /* || $_breakline_source == "$0" || $_breakline_source == "$_breakline_start"/* ]]; then
        if [[ $1 != "$_breakline_statuses" ]] || ((${#_breakline_stages[@]})); then
            _breakline_report "$1" ${_breakline_stages[@]+"${_breakline_stages[@]}"}
        fi
    fi
    if [[ -n $_breakline_is_piped && ${1##* } != 0 ]]; then
        _breakline_report "subshell ${1##* }" "${_breakline_last:-test}"
    fi
}

# A bare `wait` drops the statuses of what it waits for.
_breakline_await() {
    local job status
    for job in ${_breakline_background[@]+"${_breakline_background[@]}"}; do
        if [[ $job == *@(srun|mpirun|mpiexec)* ]]; then
            wait "${job%% *}" && status=0 || status=$?
            if ((status != 0 && status != 127 && status != 143)); then _breakline_report "$status" "${job#* }"; fi
        # Bash tells of any other's fault itself, unless it has ended by now.
        elif [[ ! -e /proc/${job%% *}/exe ]]; then
            wait "${job%% *}" && status=0 || status=$?
            if ((status > 128)); then _breakline_report "$status" "${job#* }"; fi
        fi
    done
    _breakline_background=()
}

_breakline_is_wanted() {
    # A single command has nothing to hide behind, and `rank` is Breakline's own wrapper.
    [[ -w ${BREAKLINE_FAILURES-} && $0 != rank && ${BASH_EXECUTION_STRING-;} == *[\|\;\&$'\n']* ]] || return
    # An installed program answers for its own status.
    [[ -n ${BASH_EXECUTION_STRING-} || $0 == *.sh || $0 != /*@(bin|libexec|shims)/* ]]
}

{
    if [[ -r ${BREAKLINE_BASH_ENV-} ]]; then . "$BREAKLINE_BASH_ENV"; fi
    if _breakline_is_wanted; then
        _breakline_stages=() _breakline_background=() _breakline_statuses=0 _breakline_last= _breakline_newest=
        _breakline_source= _breakline_noted= _breakline_is_piped= _breakline_has_trap=
        _breakline_quick_in=0
        _breakline_start=$PWD _breakline_shell=$BASHPID
        if [[ ${BASH_EXECUTION_STRING-|} == *\|* ]]; then _breakline_look_at_exit; fi
        set -T
        # This gives the last pipeline of a function a command to follow it.
        trap '{ : "$_"; } 2>/dev/null' RETURN
        _breakline_watch "$-"
    fi
} 2>/dev/null
