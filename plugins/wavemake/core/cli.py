"""The `wavemake` command, which the rules call. Each subcommand imports only what it needs."""

import argparse
import errno
import gc
import json
import logging
import os
import sys
import threading
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from wavemake.core.errors import InputError, WavemakeError, about

_log = logging.getLogger("wavemake")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="wavemake", description="Single steps of the workflows that `snakemake` runs."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(action: object, name: str, summary: str, logs: bool = True) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(action=action, log=None)
        if logs:
            subparser.add_argument("--log", type=Path, help="also write messages, and any traceback, to this file")
        return subparser

    run = command(_run, "run", 'make a task\'s store from {"parameters": {...}}, given as JSON on standard input')
    run.add_argument("task")
    run.add_argument("output", type=Path)
    run.add_argument("--device", choices=["auto", "cpu", "gpu"], default="auto", help="outside Snakemake only")
    plot = command(_plot, "plot", "draw a store")
    plot.add_argument("output", type=Path, help="a .png, .pdf or .svg file")
    plot.add_argument("stores", type=Path, nargs="+", help="the store, then any that it is drawn over")
    show = command(_show, "show", "print a store's summary, and draw its quick look", logs=False)
    show.add_argument("stores", type=Path, nargs="+", help="the store, then any that it is drawn over")
    show.add_argument("--figure", type=Path, metavar="FILE", help="by default NAME.quick-look.png, in this folder")
    export = command(_export, "export", "write a store in another program's format")
    export.add_argument("format")
    export.add_argument("store", type=Path)
    export.add_argument("outputs", type=Path, nargs="+")
    example = command(_example, "example", "make one of the demo's input files")
    example.add_argument("output", type=Path, help="its name chooses the example")
    verify = command(_verify, "verify", "read whole stores, and list their missing or damaged files", logs=False)
    verify.add_argument("stores", type=Path, nargs="+")
    init = command(_init, "init", "start a project: a Snakefile, a commented config and profiles", logs=False)
    init.add_argument("folder", type=Path)
    init.add_argument("--workflow", required=True, help="such as diffraction or traveltime")
    command(_doctor, "doctor", "report devices, versions and SLURM, with remedies", logs=False)
    reference = command(_reference, "reference", "print the reference of config keys or stores", logs=False)
    reference.add_argument("page", choices=["config", "schema", "stores"])
    path = command(_path, "path", "print where the shipped Snakefile, rules and configs are", logs=False)
    path.add_argument("relative", nargs="?", default="")
    return parser


def _run(options: argparse.Namespace) -> None:
    from wavemake.core.pool.client import pool_workers, starting_pool
    from wavemake.core.pool.owner import Owner

    with about("standard input"):
        try:
            parameters = json.load(sys.stdin)["parameters"]
        except (ValueError, KeyError, TypeError):
            raise InputError('expected JSON of the form {"parameters": {...}}') from None
    owner = Owner.inherited()
    with starting_pool(owner) if owner else nullcontext():
        from wavemake.core import driver, registry

        task = registry.load("task", options.task).parse(parameters)
        if owner is None:
            driver.run_task(task, options.output, device=options.device)
            return

        def follow_owner() -> None:
            owner.wait_until_gone()
            os._exit(1)

        threading.Thread(target=follow_owner, daemon=True).start()
        driver.drive(task, options.output, owner.device, partial(pool_workers, owner))


def _plot(options: argparse.Namespace) -> None:
    from wavemake.core.outputs import plot

    plot(options.stores, options.output)


def _show(options: argparse.Namespace) -> None:
    from wavemake.core.show import show

    show(options.stores, options.figure)


def _export(options: argparse.Namespace) -> None:
    from wavemake.core.outputs import export

    export(options.format, options.store, options.outputs)


def _example(options: argparse.Namespace) -> None:
    from wavemake.core.outputs import make_example

    make_example(options.output)


def _verify(options: argparse.Namespace) -> None:
    from wavemake.core.store.reader import Store

    damaged = []
    for path in options.stores:
        for fault in Store(path).faults():
            print(f"{path}/{fault}")
            damaged.append(path)
        if path not in damaged:
            print(f"{path}: whole")
    if damaged:
        raise WavemakeError(f"make again, with `snakemake --force`: {', '.join(map(str, dict.fromkeys(damaged)))}")


def _init(options: argparse.Namespace) -> None:
    from wavemake.core.scaffold import write_project

    config = write_project(options.folder, options.workflow)
    print(f"Edit {config}, then run `snakemake` in {options.folder}.")


def _doctor(options: argparse.Namespace) -> None:
    from wavemake.core.doctor import report

    report()


def _reference(options: argparse.Namespace) -> None:
    from wavemake.core.reference import PAGES

    print(PAGES[options.page](), end="")


def _path(options: argparse.Namespace) -> None:
    from wavemake.core.share import share_path

    print(share_path(options.relative))


def _start_logging(subject: object, log: Path | None) -> None:
    terminal = logging.StreamHandler()
    terminal.setFormatter(logging.Formatter("%(subject)s: %(message)s", defaults={"subject": subject}))
    terminal.setLevel(logging.INFO)
    _log.handlers = [terminal]
    logging.raiseExceptions = False  # on a full disk the log fails too
    _log.setLevel(logging.DEBUG)
    if log:
        log.parent.mkdir(parents=True, exist_ok=True)
        file = logging.FileHandler(log, "w", encoding="utf-8")
        file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        _log.addHandler(file)


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"out of memory: {error}"
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    return f"{cause}. Make room and run again; finished shards are kept" if full else cause


def main(arguments: list[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        _start_logging(getattr(options, "output", None) or getattr(options, "store", "wavemake"), options.log)
        options.action(options)
    except KeyboardInterrupt:
        return 130
    except (WavemakeError, OSError, MemoryError) as error:
        _log.error("Error: %s", _explain(error))
        return 1
    except Exception as error:
        if options.log is None:
            raise
        _log.debug("Unexpected error", exc_info=True)
        _log.error("Error: %s: %s (the traceback is in %s)", type(error).__name__, error, options.log)
        return 1
    return 0


def console() -> None:
    """Every rule pays for this process, and collecting its imports' objects is a fifth of a short one."""
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    sys.exit(status)
