import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

# In a checkout the package lies beside this file; an installed one is on the path already.
sys.path.insert(0, str(Path(workflow.current_basedir.get_path_or_uri(secret_free=False), "workflow_scripts")))

from breakline.workflow.campaign import Campaign

# Reads config/config.yaml, breakline.yaml and --config through one schema.
campaign = Campaign(workflow, config, checkpoints)


report: "rules/captions/workflow.rst"


include: "rules/trials.smk"
include: "rules/results.smk"


rule all:
    default_target: campaign.is_main
    input:
        campaign.gate_marker,
    localrule: True


onstart:
    campaign.on_start()


onsuccess:
    campaign.on_end(failed=False)


onerror:
    campaign.on_end(failed=True)
