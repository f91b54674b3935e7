"""What `wavemake show` and the report say about each kind of store."""

import numpy as np

from wavemake.core.excerpts import if_sampled, spread
from wavemake.diffraction.instrument import longest_scattering_vector
from wavemake.diffraction.stored import Result, detector_of, inverse_d, read


def of_amplitudes(result: Result) -> dict[str, object]:
    (count, channels), cell = result["amplitude"].shape, result.attrs["cell"]
    numbers: dict[str, object] = {
        "space group": result.attrs["space_group"],
        "cell": "{:g}, {:g}, {:g} Å; {:g}°, {:g}°, {:g}°".format(*cell),
        "reflections in P1": count,
    }
    if furthest := inverse_d(result, spread(count)).max(initial=0):
        numbers["resolution" + if_sampled(count)] = f"{1 / furthest:.2f} Å"
    return numbers | ({"energy channels": channels} if "energy" in result else {})


def of_channels(result: Result) -> dict[str, object]:
    detector, energy = detector_of(result), read(result, "energy")
    furthest = longest_scattering_vector(detector, energy, np.array(result.attrs["beam_direction"]), 0)
    band = f"{energy.min():.1f} to {energy.max():.1f} eV in {energy.size} channels"
    return {
        "shots": result["shot"].shape[0],
        "panels": len(detector.panels),
        "pixels": np.count_nonzero(detector.selected),
        "photon energy": band if energy.size > 1 else f"{energy[0]:.1f} eV",
        "resolution in the corner": f"{1 / furthest:.2f} Å",
    }


def of_image(result: Result) -> dict[str, object]:
    numbers, is_hit = of_channels(result), read(result, "is_hit")
    if "crystal_name" in result:
        numbers["crystals"] = ", ".join(dict.fromkeys(read(result, "crystal_name").tolist()))
        numbers["hits"] = f"{is_hit.sum():,} ({is_hit.mean():.1%})"
    if "spot_shot" in result and is_hit.any():
        numbers["spots in a hit"] = f"{result['spot_shot'].shape[0] / is_hit.sum():,.0f} on average"
    if "image" in result:
        shot = int(is_hit.argmax())
        image, units = read(result, "image", shot), result["image"].attrs["units"]
        numbers[f"shot {shot}"] = f"{image.sum(dtype=float):.4g} {units} in all, at most {image.max():.4g} in a pixel"
    return numbers
