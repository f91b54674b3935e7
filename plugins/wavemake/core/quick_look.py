"""A store's figure and key numbers: by its task's hooks, or else as well as can be done without them."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wavemake.core import registry
from wavemake.core.damage import undamaged
from wavemake.core.errors import InputError
from wavemake.core.excerpts import thinned
from wavemake.core.store.reader import Store
from wavemake.core.task import Task

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_MOST_VALUES_A_SIDE = 2048


def draw(stores: Sequence[Path]) -> tuple["Figure", str]:
    """The first store's figure, and its caption."""
    from matplotlib.figure import Figure

    task, figure = _task_of(stores[0]), Figure(layout="constrained", dpi=110)
    with undamaged(stores):
        try:
            return figure, task.draw(figure, *(_open(store, task.needs_xarray) for store in stores)) or ""
        except NotImplementedError:
            return figure, _draw_largest(figure, _open(stores[0], in_xarray=True), stores[0])


def key_numbers(store: Path) -> dict[str, str]:
    task = _task_of(store)
    with undamaged([store]):
        numbers: Mapping[str, object] = task.key_numbers(_open(store, task.needs_xarray))
    return {label: _as_text(value) for label, value in numbers.items()}


def _task_of(store: Path) -> type[Task]:
    """The base class stands in for a task that is not installed."""
    name = Store(store).attrs["task"]
    return registry.load("task", name) if name in registry.offered("task") else Task


def _open(store: Path, in_xarray: bool) -> Any:
    if in_xarray:
        import xarray as xr

        return xr.open_zarr(store, chunks=None)
    import zarr

    return zarr.open_group(store, mode="r")


def _as_text(value: object) -> str:
    if isinstance(value, Integral) and not isinstance(value, bool):
        return f"{value:,}"
    return f"{value:.4g}" if isinstance(value, Real) and not isinstance(value, bool) else str(value)


def _draw_largest(figure: "Figure", result: "xr.Dataset", store: Path) -> str:
    """The start of the largest variable, along its last two dimensions."""
    real = [variable for variable in result.data_vars.values() if variable.dtype.kind in "biuf" and variable.size]
    if not real:
        raise InputError(f"{store}: has no real numbers to draw")
    variable = max(real, key=lambda variable: variable.size)
    shown = [dim for dim, size in variable.sizes.items() if size > 1][-2:]
    most = _MOST_VALUES_A_SIDE if len(shown) == 2 else _MOST_VALUES_A_SIDE**2
    part = variable.isel({dim: slice(most) if dim in shown else 0 for dim in variable.dims})
    axes, label = figure.subplots(), f"{variable.name} ({variable.attrs['units']})"
    if len(shown) == 2:
        figure.colorbar(axes.imshow(part.values, aspect="auto"), label=label)
        axes.set(xlabel=shown[1], ylabel=shown[0])
    else:
        some = thinned(part.size, 10 * _MOST_VALUES_A_SIDE)
        axes.plot(range(part.size)[some], part.values.ravel()[some], ".-")
        axes.set(xlabel="".join(map(str, shown)), ylabel=label)
    whole = part.size == variable.size
    return f"{'All' if whole else 'The start'} of the largest variable, {variable.name}: {variable.attrs['long_name']}."
