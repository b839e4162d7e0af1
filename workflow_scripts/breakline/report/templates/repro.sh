#!/bin/bash
{% for option, value in allocation.items() if value and not failing.job %}
#SBATCH --{{ option }}={{ value }}
{% endfor %}
#
# {{ title | line }}: the program {{ verb }}.
{% for name, opening in (("failing", "This shows it:"), ("passing", "This passes:")) if name in script.commands %}
#
# {{ opening }}
{% for line in script.commands[name].split("\n") %}
#     {{ line }}
{% endfor %}
{% endfor %}
#
# Run this with {{ "bash" if failing.job else "bash or sbatch" }}{{ ", in a folder that all nodes see" if failing.shape.nodes > 1 }}. Each run gets a new folder. It runs
{% if "passing" in cases %}
# the nearest command that passes, and then
{% endif %}
# the command that fails{{ ", up to %d times" % attempts if attempts > 1 }}, which {{ symptom.words | line }}.
# What the command writes by an absolute path is not undone.
# Exit status, as `git bisect run` wants it: 1 reproduced, 0 not reproduced, 125 could not tell.
# LAUNCHER="mpiexec -n RANKS" replaces the launcher; KEEP_SOFTWARE=1 skips modules, conda and pip.
# Any names of users, homes or hosts were replaced below; check that it still says what you mean.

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
here=$PWD base=$PWD  # unless its name needs quotes, which a command may not pass on
[[ $base != *[^[:alnum:]_./+-]* || {{ "-n $(type -p sbatch)" if failing.job else "${SLURM_NNODES:-1} -gt 1" }} ]] || base=${TMPDIR:-/tmp}
top=$(mktemp -d "$base/repro.XXXXXX") || give_up "cannot write in $base"
trap 'rm -rf "$top"' EXIT
work=$top/in/case/of/dots && mkdir -p "$work"  # so that a path with .. stays in there too
{% for variable, folder in folders.items() %}
export {{ variable }}=$work/.{{ folder }}
{% endfor %}
{% if failing.is_launched %}
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
{% endif %}

{% if cases.values() | selectattr("modules") | list %}
{{ find_module.strip() }}

{% endif %}
# Each case sets up its files and software, and names its command and limits.
{% for name in ("passing", "failing") if name in cases %}
{% set case = cases[name] %}
{{ name }}() {
    unpack
{% if case.modules %}
    [ -n "$KEEP_SOFTWARE" ] || module load {{ case.modules | map("quoted") | join(" ") }} || give_up "cannot load the modules"
{% endif %}
{% if case.conda %}
    [ -n "$KEEP_SOFTWARE" ] || use_conda {{ case.conda }}
{% endif %}
{% if case.pip %}
    if [ -z "$KEEP_SOFTWARE" ]; then
        "$(command -v python || echo python3)" -m venv --system-site-packages "$work/.{{ name }}" && PATH=$work/.{{ name }}/bin:$PATH &&
            python -m pip install -q {{ case.pip | map("quoted") | join(" ") }} || give_up "cannot install the packages"
    fi
{% endif %}
{% if case.commit %}
    rm -rf "$REPRO_CHECKOUT"
    (cd "$here" && git clone -q --shared --no-checkout "${REPOSITORY:-.}" "$REPRO_CHECKOUT") && git -C "$REPRO_CHECKOUT" checkout -q --detach {{ case.commit }} ||
        give_up "set REPOSITORY to a clone that has the commit {{ case.commit }}"
{% endif %}
{% for deck, number, line in case.other_lines %}
    set_line {{ word(deck) }} {{ number }} {{ line | quoted }}
{% endfor %}
{% if symptom.kind == "metric" %}
    case_name={{ name }}
{% endif %}
{% for line in case.exports %}
    {{ line }}
{% endfor %}
{% if case.container %}
    inside=("$(command -v apptainer || echo singularity)" exec {{ "--nv " if case.shape.gpus_per_node }}--bind "$here" --bind "$work" {{ case.container }})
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
    most_seconds={{ case.seconds }}{{ " most_kib=%d" % case.memory_kib if symptom.kind == "memory" }}
{% if case.without_slurm %}
    [ -n "$(type -p sbatch)" ] || { without_slurm; command={{ case.without_slurm | quoted }} most_seconds={{ seconds }}; }
{% endif %}
}

{% endfor %}
{% if cases.values() | selectattr("conda") | list %}
use_conda() {  # a file, a folder or a name
    local tool prefix=$1
    [ ! -d "$here/$1/bin" ] || prefix=$here/$1
    tool=$(command -v micromamba || command -v mamba || command -v conda)
    if [ ! -d "$prefix/bin" ]; then
        [ -n "$tool" ] || give_up "needs micromamba, mamba or conda"
        if [ -f "$1" ]; then
            prefix=$here/env-$(basename "${1%.*}")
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
{% if failing.job %}
without_slurm() {  # The job script runs on this machine, with mpiexec in the place of srun.
    mkdir -p "$work/.bin" && cat >"$work/.bin/srun" <<'END'
#!/bin/bash
while [[ $1 == -* ]]; do
    case $1 in -n | --ntasks) SLURM_NTASKS=$2; shift ;; -n* | --ntasks=*) SLURM_NTASKS=${1//[^0-9]} ;; -[NcJwt]) shift ;; esac
    shift
done
PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_rmaps_base_oversubscribe=1 exec mpiexec -n "$SLURM_NTASKS" "$@"
END
    type module &>/dev/null || echo '#!/bin/sh' >"$work/.bin/module"
    chmod +x "$work"/.bin/* && export PATH=$work/.bin:$PATH SLURM_JOB_ID=1 SLURM_SUBMIT_DIR=$work/.run
}

{% endif %}
{% if cases.values() | selectattr("other_lines") | list %}
set_line() { local lines; mapfile -t lines <"$1"; lines[$2 - 1]=$3; printf '%s\n' "${lines[@]}" >"$1"; }
{% endif %}
{% if symptom.kind in ("memory", "growth") %}
gauge() {  # of the command's processes on this node
    for process in $(grep -lzxF "REPRO_RUN=$work" /proc/[0-9]*/environ | cut -d/ -f1-3); do
        {{ {"memory": "awk '/^Pss:/ { print $2 }' $process/smaps_rollup", "descriptors": "ls $process/fd | wc -l", "mappings": "wc -l <$process/maps", "threads": "ls $process/task | wc -l"}[symptom.gauge] }}
    done | awk '{ sum += $1 } END { print sum + 0 }'
}
{% endif %}
printed() { grep -qaP -e "$1" "$work/.plain"; }

# This sets `seen` to reproduced, passed or something else.
attempt() {
    cd "$work" && rm -rf .run .scratch .gauge && cp -a .start .run && mkdir .scratch && cd .run || give_up "cannot copy its files"
{% for deck in script.decks %}
{% if "@REPRO_SCRATCH@" in deck.text %}
    sed -i "s|@REPRO_SCRATCH@|$REPRO_SCRATCH|g" {{ word(deck.name) }}
{% endif %}
{% if "REPRO_SCRATCH" in folders %}
    cp {{ word(deck.name) }} "$REPRO_SCRATCH"
{% endif %}
{% endfor %}
    local start=$SECONDS status
    : >"$work/.log" && touch "$work/.began"
{% if symptom.kind == "metric" %}
    local began=$(date +%s.%N) elapsed
{% endif %}
{% if failing.matrix.study.runs > 1 %}
    for _ in $(seq {{ failing.matrix.study.runs }}); do  # in the same folder
{% endif %}
    REPRO_RUN=$work timeout -k 2 "$most_seconds" "${launcher[@]}" "${inside[@]}" {{ "env SHELLOPTS=pipefail " if symptom.pipefail }}bash -c "$command" </dev/null >"$work/.log" 2>&1 &
{% if symptom.kind == "memory" %}
    while kill -0 $!; do (($(gauge) <= most_kib)) || { touch "$work/.gauge"; kill $!; }; sleep 0.05; done 2>/dev/null
{% elif symptom.kind == "growth" %}
    while kill -0 $!; do gauge >>"$work/.gauge"; sleep 0.05; done 2>/dev/null
{% endif %}
    wait $! 2>/dev/null
    status=$?
{% if failing.matrix.study.runs > 1 %}
    ((status == 0)) || break
    done
{% endif %}
{% if symptom.kind == "metric" %}
    elapsed=$(awk -v began="$began" -v now="$(date +%s.%N)" 'BEGIN { print now - began }')
{% endif %}
{% if symptom.in_files %}
    find . -type f -newer "$work/.began" -exec grep -hIP -e {{ symptom.sign | quoted }} {} + >>"$work/.log"
{% endif %}
    sed 's/\x1b\[[0-9;]*[A-Za-z]//g; s/\r$//' "$work/.log" >"$work/.plain"
    tail -n 30 "$work/.plain"
    seen=passed
    ((status == 0)) || seen="exited with status $status"
{% if pass_patterns %}
    [ "$seen" != passed ] || {{ "{" }} {% for pattern in pass_patterns %}printed {{ pattern | quoted }}{{ " || " if not loop.last }}{% endfor %}; } || seen="printed no sign of a pass"
{% endif %}
{% for pattern in fail_patterns %}
    ! printed {{ pattern | quoted }} || seen={{ ("printed " ~ pattern) | quoted }}
{% endfor %}
    ((status == 0 || SECONDS - start < most_seconds)) || seen="was still running after $most_seconds s"
{% if symptom.kind == "pattern" %}
    {{ "((status == 0)) || " if symptom.with_status }}! printed {{ symptom.sign | quoted }} || seen=reproduced
{% elif symptom.kind == "metric" %}
    if [ "$seen" = passed ]; then
        python3 -c {{ symptom.sign | quoted }} "$work/.plain" "$elapsed" "$work/.kept" "$case_name" 2>"$work/.judge" || seen=reproduced
        [ ! -s "$work/.judge" ] || seen="could not be judged: $(tail -n 1 "$work/.judge")"
    fi
{% elif symptom.kind == "time" %}
    [[ $seen != "was still running"* ]] && ! printed 'DUE TO TIME LIMIT' || seen=reproduced
{% elif symptom.kind == "memory" %}
    [ ! -e "$work/.gauge" ] && ! printed 'oom[-_]kill|Out Of Memory' || seen=reproduced
{% elif symptom.kind == "status" %}
    [[ $seen != "exited with status "{{ symptom.sign }} ]] || seen=reproduced
{% elif symptom.kind == "hidden" %}
    [[ $seen != "exited with status "* ]] || seen=reproduced
{% elif symptom.kind == "no_pass_line" %}
    [[ $seen != "printed no sign of a pass" ]] || seen=reproduced
{% elif symptom.kind == "growth" %}
    local growth
    growth=$(awk '{ at[NR] = $1 } END { if (NR >= 8) printf "%d", at[int(0.85 * NR)] - at[int(0.45 * NR)] }' "$work/.gauge")
    echo "growth in {{ symptom.gauge }}{{ " (KiB)" if symptom.gauge == "memory" }} over the later part of the run: ${growth:-unknown}"
    [ "$seen" != passed ] || [ -n "$growth" ] || seen="ended too soon to show a leak"
    [ "$seen" != passed ] || ((growth < {{ symptom.sign }})) || seen=reproduced
{% endif %}
{% for pattern in skip_patterns %}
    ! printed {{ pattern | quoted }} || seen="could not run here"
{% endfor %}
}

main() {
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
{% if symptom.kind in ("unseen", "hidden") %}
    give_up "it {{ symptom.words }}; see the output above"
{% else %}
{% if failing.job and failing.shape.nodes > 1 %}
    [ -n "$(type -p sbatch)" ] || give_up "it passed on one machine, and had failed on {{ failing.shape.nodes }} nodes"
{% endif %}
    echo "NOT REPRODUCED: it passed"
{% endif %}
}

{% if script.inputs %}
yours() { [[ $1 != /* ]] && (cd "$here" && IFS=$'\n' && cp -rL --reflink=auto --parents -t "$work/.start" $(compgen -G "$1") 2>/dev/null); }
{% endif %}
put() { mkdir -p "$(dirname "$1")" && cat >"$1" && chmod +x "$1"; }

unpack() {  # A file of yours that has the same name is used in the place of ours.
    cd "$work" && rm -rf .start .build && mkdir .start .build && cd .start || give_up "cannot write in $work"
    (cd "$here" && git ls-files -z | xargs -0r cp -P --parents -t "$work/.start") 2>/dev/null
{% if subfolders %}
    mkdir -p {{ subfolders | map("quoted") | join(" ") }}
{% endif %}
{% for input in script.inputs %}
{% if input.text is none and input.is_outside %}
    compgen -G {{ word(input.name) | replace("'~/", "~/'") }} >/dev/null || give_up {{ ("needs " ~ input.name) | quoted }}
{% elif input.text is none %}
    yours {{ word(input.name) }} || give_up {{ ("needs " ~ input.name) | quoted }}
{% else %}
    yours {{ word(input.name) }} || put {{ word(input.name) }} <<'{{ input.fence }}'
{{ input.text.removesuffix("\n") }}
{{ input.fence }}
{% endif %}
{% endfor %}
{% for deck in script.decks %}
    put {{ word(deck.name) }} <<'{{ deck.fence }}'
{{ deck.text.removesuffix("\n") }}
{{ deck.fence }}
{% endfor %}
}

main
