from snakemake.utils import min_version

from wavemake.core.rules import Rules

min_version("9.27")

steps = Rules(workflow, config)

if not workflow.report_text:

    report: "report/overview.rst"


wildcard_constraints:
    job="[^/]+",


rule example_input:
    output:
        file="results/examples/{name}",
    log:
        "logs/examples/{name}.log",
    localrule: True
    conda:
        steps.environment
    shell:
        "wavemake example {output.file:q} --log {log:q}"
