from wavemake import share_path


configfile: "config.yaml"


include: share_path("rules/common.smk")


rule all:
    default_target: True
    input:
        steps.targets(),


rule toy_noise:
    input:
        steps.inputs("toy/{job}/noise"),
    output:
        store=update(directory("results/toy/{job}/noise.zarr")),
    log:
        "logs/toy/{job}/noise.log",
    resources:
        **steps.resources("toy/{job}/noise"),
    params:
        request=steps.request("toy/{job}/noise"),
    shell:
        "wavemake run toy.noise {output.store:q} --log {log:q} <<< {params.request:q}"


rule toy_scaled:
    input:
        steps.inputs("toy/{job}/scaled"),
    output:
        store=update(directory("results/toy/{job}/scaled.zarr")),
    log:
        "logs/toy/{job}/scaled.log",
    resources:
        **steps.resources("toy/{job}/scaled"),
    params:
        request=steps.request("toy/{job}/scaled"),
    shell:
        "wavemake run toy.scaled {output.store:q} --log {log:q} <<< {params.request:q}"
