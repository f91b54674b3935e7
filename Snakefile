# Every workflow: on the files given by --configfile, or else on the example configs as a demo.

from wavemake import share_path

if not workflow.configfiles:

    configfile: share_path("config/diffraction.yaml")
    configfile: share_path("config/detector.yaml")
    configfile: share_path("config/beamline.yaml")
    configfile: share_path("config/traveltime.yaml")
    configfile: share_path("config/tomography.yaml")


include: "rules/common.smk"
include: "rules/diffraction.smk"
include: "rules/detector.smk"
include: "rules/traveltime.smk"
include: "rules/tomography.smk"


rule all:
    default_target: True
    input:
        steps.targets(),
