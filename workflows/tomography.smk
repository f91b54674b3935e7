# The tomography jobs of the files given by --configfile, or else of the example config.

from wavemake import share_path

if not workflow.configfiles:

    configfile: share_path("config/tomography.yaml")


include: "../rules/common.smk"
include: "../rules/tomography.smk"


rule all:
    default_target: True
    input:
        steps.targets("tomography"),
