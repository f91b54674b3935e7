"""Functions whose body is chosen by the class of their first argument, when a kernel is compiled."""

from collections.abc import Callable
from typing import Any

from numba.extending import overload

from wavemake.core.kernels.jit import shared


def by_class() -> Any:
    """A function of a named tuple. Give it a body for each class with `@function.of(Class)`."""
    bodies: dict[type, Callable[..., Any]] = {}

    def function(subject: Any, *others: Any) -> Any:
        return bodies[type(subject)](subject, *others)

    def of(kind: type) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
        return lambda body: bodies.setdefault(kind, shared(body))

    def choose(subject: Any, *_: Any) -> Callable[..., Any]:
        return bodies[subject.instance_class]

    inlined = {"forceinline": True}
    for_cpu = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy", "fastmath": {"contract"}}
    for target, options in ("generic", inlined), ("cpu", inlined | for_cpu):
        overload(function, target=target, jit_options=options, strict=False)(choose)
    function.of = of  # type: ignore[attr-defined]
    return function
