rule diffraction_amplitudes:
    input:
        steps.inputs("diffraction/{job}/amplitudes/{crystal}"),
    output:
        store=update(directory("results/diffraction/{job}/amplitudes/{crystal}.zarr")),
    log:
        "logs/diffraction/{job}/amplitudes/{crystal}.log",
    conda:
        steps.environment
    resources:
        **steps.resources("diffraction/{job}/amplitudes/{crystal}"),
    params:
        request=steps.request("diffraction/{job}/amplitudes/{crystal}"),
    shell:
        "wavemake run diffraction.amplitudes {output.store:q} --log {log:q} <<< {params.request:q}"


rule diffraction_image:
    input:
        steps.inputs("diffraction/{job}/image"),
    output:
        store=update(directory("results/diffraction/{job}/image.zarr")),
    log:
        "logs/diffraction/{job}/image.log",
    wildcard_constraints:
        job=steps.jobs_with("diffraction.image"),
    conda:
        steps.environment
    resources:
        **steps.resources("diffraction/{job}/image"),
    params:
        request=steps.request("diffraction/{job}/image"),
    shell:
        "wavemake run diffraction.image {output.store:q} --log {log:q} <<< {params.request:q}"


rule diffraction_channels:
    input:
        steps.inputs("diffraction/{job}/channels"),
    output:
        store=update(directory("results/diffraction/{job}/channels.zarr")),
    log:
        "logs/diffraction/{job}/channels.log",
    conda:
        steps.environment
    resources:
        **steps.resources("diffraction/{job}/channels"),
    params:
        request=steps.request("diffraction/{job}/channels"),
    shell:
        "wavemake run diffraction.channels {output.store:q} --log {log:q} <<< {params.request:q}"


rule diffraction_sum:
    input:
        steps.inputs("diffraction/{job}/image"),
    output:
        store=update(directory("results/diffraction/{job}/image.zarr")),
    log:
        "logs/diffraction/{job}/image.log",
    wildcard_constraints:
        job=steps.jobs_with("diffraction.sum"),
    conda:
        steps.environment
    resources:
        **steps.resources("diffraction/{job}/image"),
    params:
        request=steps.request("diffraction/{job}/image"),
    shell:
        "wavemake run diffraction.sum {output.store:q} --log {log:q} <<< {params.request:q}"


rule diffraction_figure:
    input:
        store="results/diffraction/{job}/image.zarr",
    output:
        figure=report(
            update("results/diffraction/{job}/image.png"),
            caption="report/caption.rst",
            category="diffraction",
            subcategory="{job}",
            labels={"figure": "image"},
        ),
    log:
        "logs/diffraction/{job}/figure.log",
    conda:
        steps.environment
    shell:
        "wavemake plot {output.figure:q} {input.store:q} --log {log:q}"


rule diffraction_nxmx:
    input:
        store="results/diffraction/{job}/image.zarr",
    output:
        data=update("results/diffraction/{job}/image.nxs"),
    log:
        "logs/diffraction/{job}/nxmx.log",
    conda:
        steps.environment
    shell:
        "wavemake export nxmx {input.store:q} {output.data:q} --log {log:q}"


rule diffraction_cxi:
    input:
        store="results/diffraction/{job}/image.zarr",
    output:
        data=update("results/diffraction/{job}/image.cxi"),
        geom=update("results/diffraction/{job}/image.geom"),
    log:
        "logs/diffraction/{job}/cxi.log",
    conda:
        steps.environment
    shell:
        "wavemake export cxi {input.store:q} {output.data:q} {output.geom:q} --log {log:q}"
