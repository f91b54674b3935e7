rule tomography_model:
    input:
        steps.inputs("tomography/{job}/model"),
    output:
        store=update(directory("results/tomography/{job}/model.zarr")),
    log:
        "logs/tomography/{job}/model.log",
    conda:
        steps.environment
    resources:
        **steps.resources("tomography/{job}/model"),
    params:
        request=steps.request("tomography/{job}/model"),
    shell:
        "wavemake run traveltime.model {output.store:q} --log {log:q} <<< {params.request:q}"


rule tomography_inversion:
    input:
        steps.inputs("tomography/{job}/inversion"),
    output:
        store=update(directory("results/tomography/{job}/inversion.zarr")),
    log:
        "logs/tomography/{job}/inversion.log",
    conda:
        steps.environment
    resources:
        **steps.resources("tomography/{job}/inversion"),
    params:
        request=steps.request("tomography/{job}/inversion"),
    shell:
        "wavemake run tomography.inversion {output.store:q} --log {log:q} <<< {params.request:q}"


rule tomography_checkerboard:
    input:
        steps.inputs("tomography/{job}/checkerboard"),
    output:
        store=update(directory("results/tomography/{job}/checkerboard.zarr")),
    log:
        "logs/tomography/{job}/checkerboard.log",
    conda:
        steps.environment
    resources:
        **steps.resources("tomography/{job}/checkerboard"),
    params:
        request=steps.request("tomography/{job}/checkerboard"),
    shell:
        "wavemake run tomography.inversion {output.store:q} --log {log:q} <<< {params.request:q}"


rule tomography_figure:
    input:
        store="results/tomography/{job}/{step}.zarr",
    output:
        figure=report(
            update("results/tomography/{job}/{step}.png"),
            caption="report/caption.rst",
            category="tomography",
            subcategory="{job}",
            labels={"figure": "{step}"},
        ),
    log:
        "logs/tomography/{job}/{step}-figure.log",
    wildcard_constraints:
        step="inversion|checkerboard",
    conda:
        steps.environment
    shell:
        "wavemake plot {output.figure:q} {input.store:q} --log {log:q}"


rule tomography_tomoatt:
    input:
        store="results/tomography/{job}/inversion.zarr",
    output:
        file=update("results/tomography/{job}/final_model.h5"),
    log:
        "logs/tomography/{job}/tomoatt.log",
    conda:
        steps.environment
    shell:
        "wavemake export tomoatt {input.store:q} {output.file:q} --log {log:q}"


rule tomography_src_rec:
    input:
        store="results/tomography/{job}/inversion.zarr",
    output:
        file=update("results/tomography/{job}/relocated.dat"),
    log:
        "logs/tomography/{job}/src_rec.log",
    conda:
        steps.environment
    shell:
        "wavemake export src_rec {input.store:q} {output.file:q} --log {log:q}"
