# As a module, it reads its studies only once the host's rules have made their files.
checkpoint ready:
    input:
        campaign.awaited,
    output:
        touch(campaign.path(".work", "ready")),
    localrule: True


# A run goes in rounds: plan what the journals lack, run it, and plan again until nothing is left.
checkpoint plan:
    input:
        campaign.round_before,
    output:
        campaign.work_path("round{round}.json"),
    log:
        campaign.work_path("plan{round}.log"),
    wildcard_constraints:
        study=r"[^/]+",
        run=r"\w+",
        round=r"\d+",
    priority: 2  # so that a study that is nearly done gives its answer
    localrule: True
    conda:
        "../envs/breakline.yaml"
    params:
        stage=campaign.stage,
        request=lambda wildcards: campaign.runs[wildcards.study].request,
    message:
        "{wildcards.study}: planning round {wildcards.round}"
    shell:
        "{params.stage} plan {output:q} {params.request:q} 2>&1 | tee {log:q} >&2"


# The journals are no output, so Snakemake never deletes them.
rule trials:
    input:
        campaign.planned,
    output:
        campaign.work_path("round{round}-{job}.done"),
    log:
        campaign.work_path("round{round}-{job}.log"),
    wildcard_constraints:
        study=r"[^/]+",
        run=r"\w+",
        round=r"\d+",
    retries: campaign.retries
    conda:
        "../envs/breakline.yaml"
    threads: campaign.threads
    resources:
        **campaign.resources(),
    params:
        stage=campaign.stage,
        plan=campaign.plan_of_job,
        command=campaign.command_of,
    message:
        "{wildcards.study}: running {wildcards.job} of `{params.command}`"
    shell:
        "exec {params.stage} trials {params.plan:q} {wildcards.job} {log:q} {output:q}"
