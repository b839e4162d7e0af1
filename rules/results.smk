# Every rule here asks for the plans itself. While a plan is missing, Snakemake takes tables that exist
# for current, and would draw from them.
rule tabulate:
    input:
        campaign.last_plan,
    output:
        trials=campaign.path("{study}", "trials.tsv"),
        thresholds=campaign.path("{study}", "thresholds.tsv"),
        findings=campaign.path("{study}", "findings.json"),
        summary=campaign.path("{study}", "summary.txt"),
    log:
        campaign.path("{study}", ".work", "tabulate.log"),
    wildcard_constraints:
        study=r"[^/]+",
    priority: 2
    localrule: True
    conda:
        "../envs/breakline.yaml"
    params:
        stage=campaign.stage,
        folder=subpath(output.trials, parent=True),
        run=lambda wildcards: campaign.runs[wildcards.study].name,
        comparison=campaign.comparison,
    message:
        "{wildcards.study}: writing tables"
    shell:
        "{params.stage} tabulate {params.folder:q} {params.comparison} 2>&1 | tee {log:q} >&2"


# Snakemake deletes outputs before their rule runs, so the copies that people edit are none.
rule draw:
    input:
        findings=rules.tabulate.output.findings,
        plan=campaign.last_plan,
    output:
        figures=report(
            directory(campaign.path("{study}", ".drawn", "figures")),
            patterns=["{figure}.svg"],
            caption="captions/figure.rst",
            category="{study}",
            subcategory="Figures",
            labels={"figure": "{figure}"},
        ),
        bug_reports=report(
            directory(campaign.path("{study}", ".drawn", "bug-reports")),
            patterns=["{finding}.md"],
            caption="captions/bug_report.rst",
            category="{study}",
            subcategory="Bug reports",
            labels={"finding": "{finding}"},
        ),
        tables=report(
            multiext(campaign.path("{study}", ".drawn", "thresholds"), ".md", ".tex"),
            caption="captions/thresholds.rst",
            category="{study}",
            subcategory="Thresholds",
        ),
    log:
        campaign.path("{study}", ".work", "draw.log"),
    wildcard_constraints:
        study=r"[^/]+",
    localrule: True
    conda:
        "../envs/breakline.yaml"
    params:
        stage=campaign.stage,
        folder=subpath(input.findings, parent=True),
    message:
        "{wildcards.study}: drawing figures and writing bug reports"
    shell:
        "{params.stage} draw {params.folder:q} 2>&1 | tee {log:q} >&2"


rule report:
    input:
        campaign.in_every_study(".drawn/figures"),
        campaign.last_plans,
    output:
        report(campaign.path("report.html"), caption="captions/report.rst", category="Campaign"),
    log:
        campaign.path(".work", "report.log"),
    localrule: True
    conda:
        "../envs/breakline.yaml"
    params:
        stage=campaign.stage,
        folder=subpath(output[0], parent=True),
    message:
        "Writing the report"
    shell:
        "{params.stage} report {params.folder:q} 2>&1 | tee {log:q} >&2"


# Last and apart, so that when it fails every other output is kept.
rule gate:
    input:
        report=rules.report.output,
        findings=campaign.in_every_study("findings.json"),
        plans=campaign.last_plans,
    output:
        campaign.path(".work", "passed-{runs}"),
    log:
        campaign.path(".work", "gate-{runs}.log"),
    localrule: True
    conda:
        "../envs/breakline.yaml"
    params:
        stage=campaign.stage,
    message:
        "Checking that every study has its answer, and none regressed"
    shell:
        "{params.stage} gate {output:q} {input.findings:q} 2>&1 | tee {log:q} >&2"


# Needs no study file and runs no trial, so it also serves an imported or unfinished campaign.
rule replot:
    log:
        campaign.path(".work", "replot.log"),
    localrule: True
    conda:
        "../envs/breakline.yaml"
    params:
        stage=campaign.stage,
        folder=lambda _: str(campaign.folder),
        comparison=campaign.comparison,
    message:
        "Rebuilding tables, figures and the report from the journals"
    shell:
        "{params.stage} replot {params.folder:q} {params.comparison} 2>&1 | tee {log:q} >&2"
