# The diffraction jobs of the files given by --configfile, or else of the example config.

from wavemake import share_path

if not workflow.configfiles:

    configfile: share_path("config/diffraction.yaml")


include: "../rules/common.smk"
include: "../rules/diffraction.smk"


rule all:
    default_target: True
    input:
        steps.targets("diffraction"),
