wildcard_constraints:
    run="[^/]+",


rule detector_digitise:
    input:
        steps.inputs("detector/{job}/raw/{recording}"),
    output:
        store=update(directory("results/detector/{job}/raw/{recording}.zarr")),
    log:
        "logs/detector/{job}/raw/{recording}.log",
    wildcard_constraints:
        recording=r"shots|dark-\d",
    conda:
        steps.environment
    resources:
        **steps.resources("detector/{job}/raw/{recording}"),
    params:
        request=steps.request("detector/{job}/raw/{recording}"),
    shell:
        "wavemake run detector.raw {output.store:q} --log {log:q} <<< {params.request:q}"


rule detector_constants:
    input:
        steps.inputs("detector/{job}/constants"),
    output:
        store=update(directory("results/detector/{job}/constants.zarr")),
    log:
        "logs/detector/{job}/constants.log",
    conda:
        steps.environment
    resources:
        **steps.resources("detector/{job}/constants"),
    params:
        request=steps.request("detector/{job}/constants"),
    shell:
        "wavemake run detector.constants {output.store:q} --log {log:q} <<< {params.request:q}"


rule detector_correct:
    input:
        steps.inputs("detector/{job}/{run}/{store}"),
    output:
        store=update(directory("results/detector/{job}/{run}/{store}.zarr")),
    log:
        "logs/detector/{job}/{run}/{store}.log",
    wildcard_constraints:
        store="corrected|scores",
    conda:
        steps.environment
    resources:
        **steps.resources("detector/{job}/{run}/{store}"),
    params:
        request=steps.request("detector/{job}/{run}/{store}"),
    shell:
        "wavemake run detector.corrected {output.store:q} --log {log:q} <<< {params.request:q}"


rule detector_assemble:
    input:
        steps.inputs("detector/{job}/{run}/assembled"),
    output:
        store=update(directory("results/detector/{job}/{run}/assembled.zarr")),
    log:
        "logs/detector/{job}/{run}/assembled.log",
    conda:
        steps.environment
    resources:
        **steps.resources("detector/{job}/{run}/assembled"),
    params:
        request=steps.request("detector/{job}/{run}/assembled"),
    shell:
        "wavemake run detector.assembled {output.store:q} --log {log:q} <<< {params.request:q}"


rule detector_recovery:
    input:
        steps.inputs("detector/{job}/{run}/recovery"),
    output:
        store=update(directory("results/detector/{job}/{run}/recovery.zarr")),
    log:
        "logs/detector/{job}/{run}/recovery.log",
    conda:
        steps.environment
    resources:
        **steps.resources("detector/{job}/{run}/recovery"),
    params:
        request=steps.request("detector/{job}/{run}/recovery"),
    shell:
        "wavemake run detector.recovery {output.store:q} --log {log:q} <<< {params.request:q}"


rule detector_figure:
    input:
        store="results/detector/{job}/{run}/corrected.zarr",
        context=steps.stores(
            "detector/{job}/{run}/scores", "detector/{job}/{run}/assembled"
        ),
    output:
        figure=report(
            update("results/detector/{job}/{run}/corrected.png"),
            caption="report/caption.rst",
            category="detector",
            subcategory="{job}",
            labels={"figure": "{run}/corrected"},
        ),
    log:
        "logs/detector/{job}/{run}/figure.log",
    conda:
        steps.environment
    shell:
        "wavemake plot {output.figure:q} {input.store:q} {input.context:q} --log {log:q}"


rule detector_constants_figure:
    input:
        store="results/detector/{job}/constants.zarr",
    output:
        figure=report(
            update("results/detector/{job}/constants.png"),
            caption="report/caption.rst",
            category="detector",
            subcategory="{job}",
            labels={"figure": "constants"},
        ),
    log:
        "logs/detector/{job}/constants-figure.log",
    conda:
        steps.environment
    shell:
        "wavemake plot {output.figure:q} {input.store:q} --log {log:q}"


rule detector_recovery_figure:
    input:
        store="results/detector/{job}/{run}/recovery.zarr",
    output:
        figure=report(
            update("results/detector/{job}/{run}/recovery.png"),
            caption="report/caption.rst",
            category="detector",
            subcategory="{job}",
            labels={"figure": "{run}/recovery"},
        ),
    log:
        "logs/detector/{job}/{run}/recovery-figure.log",
    conda:
        steps.environment
    shell:
        "wavemake plot {output.figure:q} {input.store:q} --log {log:q}"


rule detector_cxi:
    input:
        assembled="results/detector/{job}/{run}/assembled.zarr",
        corrected="results/detector/{job}/{run}/corrected.zarr",
    output:
        data=update("results/detector/{job}/{run}/corrected.cxi"),
        geom=update("results/detector/{job}/{run}/corrected.geom"),
    log:
        "logs/detector/{job}/{run}/cxi.log",
    conda:
        steps.environment
    shell:
        "wavemake export detector-cxi {input.assembled:q} {output.data:q} {output.geom:q} --log {log:q}"


rule detector_nxmx:
    input:
        assembled="results/detector/{job}/{run}/assembled.zarr",
        corrected="results/detector/{job}/{run}/corrected.zarr",
    output:
        data=update("results/detector/{job}/{run}/corrected.nxs"),
    log:
        "logs/detector/{job}/{run}/nxmx.log",
    conda:
        steps.environment
    shell:
        "wavemake export detector-nxmx {input.assembled:q} {output.data:q} --log {log:q}"


rule detector_frames_last:
    input:
        store="results/detector/{job}/{run}/corrected.zarr",
    output:
        data=update("results/detector/{job}/{run}/frames-last.h5"),
    log:
        "logs/detector/{job}/{run}/frames-last.log",
    conda:
        steps.environment
    shell:
        "wavemake export frames-last {input.store:q} {output.data:q} --log {log:q}"


rule detector_euxfel:
    input:
        store="results/detector/{job}/raw/{recording}.zarr",
    output:
        folder=update(directory("results/detector/{job}/euxfel/{recording}")),
    log:
        "logs/detector/{job}/euxfel/{recording}.log",
    wildcard_constraints:
        recording=r"shots|dark-\d",
    conda:
        steps.environment
    shell:
        "wavemake export euxfel {input.store:q} {output.folder:q} --log {log:q}"
