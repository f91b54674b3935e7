"""Use from outside the checkout: as an installed package, as a module, and with somebody else's plugin."""

import os
import re
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import yaml

from backbone.harness import ROOT, contents
from wavemake import Store, run_job, run_task
from wavemake.core.scaffold import shipped_workflows

PAGE = dict(re.findall(r"(?ms)^`([\w.]+)`\n\n```\w+\n(.*?)^```", (ROOT / "docs" / "plugins.md").read_text()))
OFFLINE = "--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"
MODEL = {"sinusoid": {}, "shape": {"x": 8, "y": 6, "z": 4}}
TRAVELTIME = {"traveltime": {"a": {"model": MODEL, "sources": {"s": {"seeds": [{"x": 1, "y": 1, "z": 1}]}}}}}
SHOTS = {
    "detector": {"flat": {"shape": [32, 40], "pixel_mm": 1}, "distance_mm": 90},
    "beam": {"spectrum": {"energy_eV": 9000}, "fluence_per_m2": 1e23},
    "background": {"water": {"volume_um3": 60}},
    "noise": {},
    "shots": 40,
}


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments)], check=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_starts_a_project_that_runs(project, tmp_path, source):
    if source == "wheel":
        pip("wheel", *OFFLINE, "--wheel-dir", tmp_path, ROOT)
    elif not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    # A new environment that borrows our libraries, but not the link to the checkout.
    environment = tmp_path / "environment"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    (next(environment.glob("lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    package = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    pip("--python", environment / "bin" / "python", "install", *OFFLINE, "--ignore-installed", package)
    project.empty()
    project.environment |= {"PATH": os.defpath, "PYTHONPATH": ""}
    wavemake = environment / "bin" / "wavemake"
    assert Path(project.start(wavemake, "path").succeeds().strip()).is_relative_to(environment.resolve())
    project.start(wavemake, "init", ".", "--workflow", "traveltime").succeeds()
    (project.folder / "config.yaml").write_text(yaml.safe_dump(TRAVELTIME))
    project.start(environment / "bin" / "python", "-m", "snakemake").succeeds()
    assert xr.open_zarr(project.folder / "results/traveltime/a/times.zarr").time.max() > 0
    assert all(any(environment.rglob(f"wavemake/**/{name}")) for name in ("report.html", "overview.rst", "caption.rst"))


@pytest.mark.parametrize("workflow", shipped_workflows())
def test_a_new_project_plans_its_example(project, workflow):
    project.empty()
    project.start("wavemake", "init", ".", "--workflow", workflow).succeeds()
    assert ".zarr (update)" in project.start("snakemake", "--dry-run", "--profile", "profiles/slurm").succeeds()


def test_a_new_project_reads_its_config_as_it_was_saved(project):
    project.empty()
    project.start("wavemake", "init", ".", "--workflow", "traveltime").succeeds()
    text = yaml.safe_dump({"device": "tpu"} | TRAVELTIME).replace("  a:", "  Zürich: # 5 µm\r")
    for encoding in "utf-16", "cp1252":
        (project.folder / "config.yaml").write_bytes(text.encode(encoding))
        assert "traveltime/Zürich/times.zarr" in project.start("snakemake", "-n", "--config", "device=cpu").succeeds()
    project.start("snakemake", "--report", "report.html", "--report-after-run", "--config", "device=cpu").succeeds()
    assert (project.folder / "report.html").exists()
    aliases = "a0: &a0 {k: 0}\n" + "".join(f"a{n + 1}: &a{n + 1} {{x: *a{n}, y: *a{n}}}\n" for n in range(60))
    for content, message in (
        (text, r"device: .*'tpu'.* \(line 1\)"),
        (aliases, r"line \d+: has more than the limit"),
        ("a:\n\tb: 1", "line 2: cannot be read as YAML"),
        ("", "expected keys such as"),
    ):
        (project.folder / "config.yaml").write_bytes(content.encode("cp1252"))
        assert re.search(f"Error in config.yaml: {message}", project.start("snakemake", "-n").fails())


def test_init_overwrites_nothing(project):
    before = contents(project.folder)
    assert "already has Snakefile" in project.start("wavemake", "init", ".", "--workflow", "traveltime").fails()
    assert "did you mean 'traveltime'" in project.start("wavemake", "init", "a", "--workflow", "traveltimes").fails()
    assert contents(project.folder) == before


def test_another_snakefile_takes_our_rules_as_a_module(project):
    own = '\nrule mine:\n    input: "results/traveltime/a/model.zarr"\n    output: "ls"\n    shell: "ls {input} >ls"\n'
    (project.folder / "Snakefile").write_text(PAGE["module.smk"] + own)
    (project.folder / "config.yaml").write_text(yaml.safe_dump({"waves": TRAVELTIME, "other": 1}))
    assert "waves_traveltime_model" in project.snakemake("mine").succeeds()
    assert "speed" in (project.folder / "ls").read_text()
    assert not project.processes()
    (project.folder / "Snakefile").write_text(PAGE["module.smk"].replace("    config:", '    prefix: "a"\n    config:'))
    assert "cannot be given a module prefix" in project.snakemake().fails()


def test_doctor_gives_remedies_and_finds_gpus_and_broken_plugins(project):
    project.environment["PATH"] = sysconfig.get_path("scripts")
    text = project.start("wavemake", "doctor").succeeds()
    assert re.search(r"GPU +none: .*\n +-> .*nvidia-smi", text) and re.search(r"SLURM +none: .*\n +-> ", text)
    assert re.search(r"snakemake \d", text)
    project.with_gpus("3")
    project.environment["TOY_REVISION"] = "not a number"
    text = project.start("wavemake", "doctor").fails()
    assert "3: Mock, 80 GB" in text and "reinstall or uninstall toy" in text


def ring_sums(images):
    rings = np.hypot(*np.ogrid[-16:16, -16:24]).astype(int)
    return np.stack([images[:, 0, rings == ring].sum(axis=1) for ring in range(rings.max() + 1)], axis=1)


def test_the_documented_plugin_runs_after_our_rules(project, tmp_path):
    files = "wavemake_radial.py", "pyproject.toml"
    assert len([line for name in (*files, "Snakefile") for line in PAGE[name].splitlines() if line]) < 60
    (tmp_path / "package").mkdir()
    for name in files:
        methods = textwrap.indent(PAGE["methods.py"], "    ")
        (tmp_path / "package" / name).write_text(PAGE[name].replace("class RadialJob", f"{methods}\nclass RadialJob"))
    pip("install", *OFFLINE, "--target", tmp_path / "installed", tmp_path / "package")
    project.empty()
    project.environment["PYTHONPATH"] = str(tmp_path / "installed")
    project.start("wavemake", "init", ".", "--workflow", "diffraction").succeeds()
    with (project.folder / "Snakefile").open("a") as snakefile:
        snakefile.write("\n\n" + PAGE["Snakefile"])
    config = yaml.safe_dump({"diffraction": {"shots": SHOTS}}) + PAGE["config.yaml"]
    (project.folder / "config.yaml").write_text(config.replace("centre_px", "center_px"))
    assert "radial.rings: unknown key 'center_px'; did you mean 'centre_px'?" in project.snakemake().fails()
    (project.folder / "config.yaml").write_text(config)
    images, profile = (
        project.folder / "results" / name for name in ("diffraction/shots/image", "radial/rings/profile")
    )
    project.snakemake().succeeds()
    result = xr.open_zarr(f"{profile}.zarr").load()
    np.testing.assert_allclose(result.profile, ring_sums(Store(f"{images}.zarr").read("image")), rtol=1e-6)
    assert result.profile.any() and result.attrs["task"] == "radial.profile" and result.attrs["inputs"]["images"]
    shown = project.start("wavemake", "show", f"{profile}.zarr").succeeds()
    assert re.search(r"shots +40\n", shown) and "The radial profile of the first shot." in shown

    last = max(images.with_suffix(".zarr").glob("image/c.*"), key=lambda file: int(file.name.split(".")[1]))
    whole = last.read_bytes()
    last.write_bytes(bytes(len(whole)))
    assert "image.zarr/image: cannot be read" in project.start("snakemake", "-R", "radial_profile", "-c1").fails()
    last.write_bytes(whole)
    assert "resuming: 2 of 3 shards are done" in project.snakemake().succeeds()
    xr.testing.assert_identical(xr.open_zarr(f"{profile}.zarr").load(), result)


def test_the_documented_plugin_on_each_device(tmp_path, device):
    plugin = {"__name__": __name__}
    exec(PAGE["wavemake_radial.py"], plugin)
    images = run_job("diffraction", SHOTS, tmp_path, device="cpu")["image"].image.values
    task = plugin["Profile"](images=tmp_path / "image.zarr", centre_px=(16, 16))
    result = xr.open_zarr(run_task(task, tmp_path / "profile.zarr", device=device))
    np.testing.assert_allclose(result.profile, ring_sums(images), rtol=1e-6)
    assert result.attrs["device"].startswith(device)
