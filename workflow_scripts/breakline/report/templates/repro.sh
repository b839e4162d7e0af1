#!/bin/bash
{% for option, value in allocation.items() if value and not submits %}
#SBATCH --{{ option }}={{ value }}
{% endfor %}
#
# {{ title | line }}: the program {{ verb }}.
{% for name, opening in (("failing", "This shows it:"), ("passing", "This passes:")) if name in commands %}
#
# {{ opening }}
{% for line in commands[name].split("\n") %}
#     {{ line }}
{% endfor %}
{% endfor %}
#
# The rest sets those up, runs them within their limits, and tells whether the failure showed.
# Run this with {{ "bash on a login node" if submits else "bash or sbatch" }}, in a folder that all nodes see. It runs
{% if "passing" in cases %}
# the nearest command that passes, and then
{% endif %}
# the command that fails{{ ", up to %d times" % attempts if attempts > 1 }}, which {{ symptom.words | line }}.
# Exit status, as `git bisect run` wants it: 1 reproduced, 0 not reproduced, 125 could not tell.
# LAUNCHER="mpiexec -n RANKS" replaces the launcher; KEEP_SOFTWARE=1 skips modules, conda and pip.
{% if edited %}
# Names of users, homes or hosts were replaced below; check that it still says what you mean.
{% endif %}

give_up() { echo "COULD NOT TELL: $*"; exit 125; }
{% if secrets %}
# Secrets were taken out of this script. It reads itself again, with those that you export in their places.
if [ -z "$repro_text" ]; then
    repro_text=$(<"$0")
    for name in {{ secrets | join(" ") }}; do
        [[ -n ${!name} && ${!name} != *\'* ]] || give_up "export $name, which was taken out of this script"
        repro_text=${repro_text//MASKED"_$name"/"${!name}"}
    done
    eval "$repro_text"
    exit
fi
{% endif %}
base=$PWD  # unless its name needs quotes, which a command may not pass on
{% if not submits %}
[[ $base != *[^[:alnum:]_./+-]* || ${SLURM_NNODES:-1} -gt 1 ]] || base=${TMPDIR:-/tmp}
{% endif %}
work=$(mktemp -d "$base/repro.XXXXXX") || give_up "cannot write in $base"
trap 'rm -rf "$work"' EXIT
export REPRO_SOURCES=$work/sources REPRO_BUILD=$work/build REPRO_SCRATCH=$work/scratch REPRO_CHECKOUT=$work/checkout
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

{% if cases.values() | selectattr("modules") | list %}
{{ find_module.strip() }}

{% endif %}
# Each case sets up its software, and names its command and limits.
{% for name in ("passing", "failing") if name in cases %}
{% set case = cases[name] %}
{{ name }}() {
{% if case.modules %}
    [ -n "$KEEP_SOFTWARE" ] || module load {{ case.modules | map("quoted") | join(" ") }} || give_up "cannot load the modules"
{% endif %}
{% if case.conda %}
    [ -n "$KEEP_SOFTWARE" ] || use_conda {{ case.conda }}
{% endif %}
{% if case.pip %}
    if [ -z "$KEEP_SOFTWARE" ]; then
        "$(command -v python || echo python3)" -m venv --system-site-packages "$work/{{ name }}" && PATH=$work/{{ name }}/bin:$PATH &&
            python -m pip install -q {{ case.pip | map("quoted") | join(" ") }} || give_up "cannot install the packages"
    fi
{% endif %}
{% if case.commit %}
    rm -rf "$REPRO_CHECKOUT" "${REPRO_BUILD:?}"/*
    git clone -q --shared --no-checkout "${REPOSITORY:-.}" "$REPRO_CHECKOUT" && git -C "$REPRO_CHECKOUT" checkout -q --detach {{ case.commit }} ||
        give_up "set REPOSITORY to a clone that has the commit {{ case.commit }}"
{% endif %}
{% if case.decks %}
    write_decks() {
{% for deck in case.decks %}
        sed "s|@REPRO_SCRATCH@|$REPRO_SCRATCH|g" >"$REPRO_SCRATCH"/{{ deck.name | quoted }} <<'{{ deck.fence }}'
{{ deck.text.removesuffix("\n") }}
{{ deck.fence }}
{% endfor %}
    }
{% endif %}
{% if symptom.kind == "metric" %}
    case_name={{ name }}
{% endif %}
{% for line in case.exports %}
    {{ line }}
{% endfor %}
{% if case.container %}
    inside=("$(command -v apptainer || echo singularity)" exec {{ "--nv " if case.shape.gpus_per_node }}--bind "$PWD" --bind "$work" {{ case.container }})
{% endif %}
{% for what, check in case.requires.items() %}
    "${inside[@]}" bash -c {{ check | quoted }} >/dev/null || give_up {{ ("needs " ~ what) | quoted }}
{% endfor %}
{% if case.build %}
    "${inside[@]}" bash -c {{ case.build | quoted }} || give_up "the build failed"
{% endif %}
{% if case.launched %}
    use_launcher {{ case.shape.nodes }} {{ case.shape.ranks }} {{ case.shape.threads }}
{% if case.hosts %}
    [ "${launcher[0]}" = srun ] && launcher+=(--nodelist={{ case.hosts | quoted }}) || give_up "needs srun; use sbatch"
{% endif %}
{% endif %}
    command={{ case.command | quoted }}
    most_seconds={{ case.seconds }} most_kib={{ case.memory_kib }}
}

{% endfor %}
{% if cases.values() | selectattr("conda") | list %}
use_conda() {  # a file, a folder or a name
    local tool prefix=$1
    tool=$(command -v micromamba || command -v mamba || command -v conda)
    if [ ! -d "$prefix/bin" ]; then
        [ -n "$tool" ] || give_up "needs micromamba, mamba or conda"
        if [ -f "$1" ]; then
            prefix=$PWD/env-$(basename "${1%.*}")
            [ -d "$prefix/bin" ] || "$tool" env create -y -q -p "$prefix" -f "$1" || give_up "cannot create $prefix"
        else
            prefix=$("$tool" run -n "$1" printenv CONDA_PREFIX) || give_up "needs the conda environment $1"
        fi
    fi
    export CONDA_PREFIX=$prefix PATH=$prefix/bin:$PATH
    for hook in "$prefix"/etc/conda/activate.d/*.sh; do [ ! -r "$hook" ] || . "$hook"; done
}

{% endif %}
{% if cases.values() | selectattr("launched") | list %}
use_launcher() {  # nodes, ranks, threads
    local flavour=${SLURM_MPI_TYPE:-{{ flavour }}}
    if [ -n "$LAUNCHER" ]; then read -ra launcher <<<"${LAUNCHER//RANKS/$2}"
    elif [ -n "$SLURM_JOB_ID" ] && [[ $flavour != pmix* ]] && mpiexec --version 2>&1 | grep -qE 'Open ?(MPI|RTE)'; then
        launcher=(mpiexec --map-by "ppr:$((($2 + $1 - 1) / $1)):node" --bind-to none -n "$2")
    elif [ -n "$SLURM_JOB_ID" ]; then
        launcher=(srun --mpi="$flavour" --kill-on-bad-exit -N "$1" -n "$2" -c "$3" --ntasks-per-node=$((($2 + $1 - 1) / $1)))
    elif [ "$1" -gt 1 ]; then give_up "needs $1 nodes; use sbatch, or set LAUNCHER"
    elif mpiexec --version 2>&1 | grep -qE 'Open ?(MPI|RTE)'; then launcher=(mpiexec --oversubscribe --bind-to none -n "$2")
    else launcher=(mpiexec -n "$2")
    fi
    command -v "${launcher[0]}" >/dev/null || give_up "needs ${launcher[0]}"
}

{% endif %}
family() {  # a process and its descendants
    awk -v top="$1" 'BEGIN {
        for (i = 1; i < ARGC; i++) {
            if ((getline line <ARGV[i]) > 0) { pid = line + 0; sub(/.*\) /, "", line); split(line, field); parent[pid] = field[2] }
            close(ARGV[i])
        }
        for (pid in parent) { for (up = pid; up > 1 && up != top; up = (up in parent) ? parent[up] : 0); if (up == top) print pid }
    }' /proc/[0-9]*/stat 2>/dev/null
}

in_steps() {  # ranks under srun do not descend from it; these are the ones on this node
    [ -z "$SLURM_JOB_ID" ] || scontrol listpids "$SLURM_JOB_ID" 2>/dev/null | awk '$3 ~ /^[0-9]+$/ && $1 > 0 { print $1, $3 }'
}

memory() { for pid; do cat "/proc/$pid/smaps_rollup"; done | awk '/^Pss:/ { kib += $2 } END { print kib + 0 }'; }
{% if symptom.kind == "growth" and symptom.gauge != "memory" %}
{{ symptom.gauge }}() { for pid; do {{ {"descriptors": 'ls "/proc/$pid/fd"', "mappings": 'cat "/proc/$pid/maps"', "threads": 'ls "/proc/$pid/task"'}[symptom.gauge] }}; done | wc -l; }
{% endif %}
printed() { grep -qaP -e "$1" "$work/plain"; }

# Runs the command within its limits. Sets `seen` to reproduced, passed or something else.
attempt() {
    local stopped='' start=$SECONDS top pids status earlier
    earlier=$(in_steps | awk '{ printf " %s ", $2 }')
    rm -rf "$REPRO_SCRATCH" "$work/gauge" && mkdir "$REPRO_SCRATCH"
{% if cases.failing.decks %}
    write_decks
{% endif %}
{% if symptom.kind == "metric" %}
    local began=$(date +%s.%N) elapsed
{% endif %}
    "${launcher[@]}" "${inside[@]}" {{ "env SHELLOPTS=pipefail " if symptom.get("pipefail") }}bash -c "$command" </dev/null >"$work/log" 2>&1 &
    top=$!
    while kill -0 $top; do
        pids=$({ family $top; in_steps | awk -v earlier="$earlier" '!index(earlier, " " $2 " ") { print $1 }'; } | sort -u)
{% if symptom.kind == "growth" %}
        {{ symptom.gauge }} $pids >>"$work/gauge"
{% endif %}
        if ((SECONDS - start > most_seconds)); then stopped="was still running after $most_seconds s"
        elif ((most_kib && $(memory $pids) > most_kib)); then stopped="went above $((most_kib / 1024)) MiB"
{% if symptom.get("is_final") %}
        elif grep -qaP -e {{ symptom.pattern | quoted }} "$work/log"; then stopped=raised
{% endif %}
        fi
        [ -z "$stopped" ] || { pids=$(family $top); kill $pids; sleep 0.5; kill -KILL $pids; break; }
        sleep 0.05
    done 2>/dev/null
    wait $top 2>/dev/null
    status=$?
{% if symptom.kind == "metric" %}
    elapsed=$(awk -v began="$began" -v now="$(date +%s.%N)" 'BEGIN { print now - began }')
{% endif %}
    sed 's/\x1b\[[0-9;]*[A-Za-z]//g; s/\r$//' "$work/log" >"$work/plain"
    tail -n 30 "$work/plain"
    seen=passed
    ((status == 0)) || seen="exited with status $status"
{% if pass_patterns %}
    [ "$seen" != passed ] || {{ "{" }} {% for pattern in pass_patterns %}printed {{ pattern | quoted }}{{ " || " if not loop.last }}{% endfor %}; } || seen="printed no sign of a pass"
{% endif %}
{% for pattern in fail_patterns %}
    ! printed {{ pattern | quoted }} || seen={{ ("printed " ~ pattern) | quoted }}
{% endfor %}
    seen=${stopped:-$seen}
{% if symptom.kind == "pattern" %}
    ! printed {{ symptom.pattern | quoted }} || seen=reproduced
{% elif symptom.kind == "metric" %}
    if [ "$seen" = passed ]; then
        python3 -c {{ symptom.code | quoted }} "$work/plain" "$elapsed" "$work/kept" "$case_name" 2>"$work/judge" || seen=reproduced
        [ ! -s "$work/judge" ] || seen="could not be judged: $(tail -n 1 "$work/judge")"
    fi
{% elif symptom.kind == "time" %}
    [[ $stopped != "was still running"* ]] || seen=reproduced
{% elif symptom.kind == "memory" %}
    [[ $stopped != "went above"* ]] && ! printed 'oom[-_]kill|Out Of Memory' || seen=reproduced
{% elif symptom.kind == "status" %}
    [[ $seen != "exited with status "{{ symptom.status }} ]] || seen=reproduced
{% elif symptom.kind == "no_pass_line" %}
    [[ $seen != "printed no sign of a pass" ]] || seen=reproduced
{% elif symptom.kind == "growth" %}
    local growth
    growth=$(awk '{ at[NR] = $1 } END { if (NR >= 8) printf "%d", at[int(0.85 * NR)] - at[int(0.45 * NR)] }' "$work/gauge")
    echo "growth in {{ symptom.gauge }}{{ " (KiB)" if symptom.gauge == "memory" }} over the later part of the run: ${growth:-unknown}"
    [ "$seen" != passed ] || [ -n "$growth" ] || seen="ended too soon to show a leak"
    [ "$seen" != passed ] || ((growth < {{ symptom.least }})) || seen=reproduced
{% endif %}
{% for pattern in skip_patterns %}
    ! printed {{ pattern | quoted }} || seen="could not run here"
{% endfor %}
}

main() {
    mkdir -p "$REPRO_SOURCES" "$REPRO_BUILD"
{% if inputs %}
    unpack
{% endif %}
{% if "passing" in cases %}
    (
        passing
        echo "== expected to pass: $command"
        attempt
{% if attempts > 1 %}
        [ "$seen" != reproduced ] || { echo "it failed too, as it may where failure is a matter of chance"; exit; }
{% endif %}
        [ "$seen" = passed ] || give_up "the command that should pass did not: it ${seen/reproduced/failed too}"
    ) || exit
{% endif %}
    failing
    for ((run = 1; run <= {{ attempts }}; run++)); do
        echo "== expected to fail (run $run): $command"
        attempt
        [ "$seen" != reproduced ] || { echo {{ ("REPRODUCED: it " ~ symptom.words) | line | quoted }}; exit 1; }
        [ "$seen" = passed ] || give_up "it failed in another way: it $seen"
    done
{% if symptom.kind == "unseen" %}
    give_up "it {{ symptom.words }}; see the output above"
{% else %}
    echo "NOT REPRODUCED: it passed"
{% endif %}
}

{% if inputs %}
put() {  # never over a file of yours
    mkdir -p "$(dirname "$1")" && cat >"$work/new" || give_up "cannot write $1"
    [ -e "$1" ] || install -m 755 "$work/new" "$1"
    diff -qB "$work/new" "$1" >/dev/null || echo "using your own $1, which differs from the one measured"
}

unpack() {
{% for input in inputs %}
{% if input.text is none %}
    compgen -G {{ word(input.name) | replace("'~/", "~/'") }} >/dev/null || give_up {{ ("needs " ~ input.name) | quoted }}
{% else %}
    put {{ word(input.name) }} <<'{{ input.fence }}'
{{ input.text.removesuffix("\n") }}
{{ input.fence }}
{% endif %}
{% endfor %}
}

{% endif %}
main
