rule traveltime_model:
    input:
        steps.inputs("traveltime/{job}/model"),
    output:
        store=update(directory("results/traveltime/{job}/model.zarr")),
    log:
        "logs/traveltime/{job}/model.log",
    conda:
        steps.environment
    resources:
        **steps.resources("traveltime/{job}/model"),
    params:
        request=steps.request("traveltime/{job}/model"),
    shell:
        "wavemake run traveltime.model {output.store:q} --log {log:q} <<< {params.request:q}"


rule traveltime_times:
    input:
        steps.inputs("traveltime/{job}/times"),
    output:
        store=update(directory("results/traveltime/{job}/times.zarr")),
    log:
        "logs/traveltime/{job}/times.log",
    conda:
        steps.environment
    resources:
        **steps.resources("traveltime/{job}/times"),
    params:
        request=steps.request("traveltime/{job}/times"),
    shell:
        "wavemake run traveltime.times {output.store:q} --log {log:q} <<< {params.request:q}"


rule traveltime_figure:
    input:
        times="results/traveltime/{job}/times.zarr",
        model="results/traveltime/{job}/model.zarr",
    output:
        figure=report(
            update("results/traveltime/{job}/times.png"),
            caption="report/caption.rst",
            category="traveltime",
            subcategory="{job}",
            labels={"figure": "times"},
        ),
    log:
        "logs/traveltime/{job}/figure.log",
    conda:
        steps.environment
    shell:
        "wavemake plot {output.figure:q} {input.times:q} {input.model:q} --log {log:q}"


rule traveltime_grids:
    input:
        store="results/traveltime/{job}/times.zarr",
    output:
        folder=update(directory("results/traveltime/{job}/{format}")),
    log:
        "logs/traveltime/{job}/{format}.log",
    wildcard_constraints:
        format="nrrd|nonlinloc",
    conda:
        steps.environment
    shell:
        "wavemake export {wildcards.format} {input.store:q} {output.folder:q} --log {log:q}"


rule traveltime_src_rec:
    input:
        store="results/traveltime/{job}/times.zarr",
    output:
        picks=update("results/traveltime/{job}/predicted.dat"),
    log:
        "logs/traveltime/{job}/src_rec.log",
    conda:
        steps.environment
    shell:
        "wavemake export src_rec {input.store:q} {output.picks:q} --log {log:q}"
