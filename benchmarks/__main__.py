"""Run the benchmarks, print a table and optionally write JSON."""

import argparse
import json
import sys
from pathlib import Path

from benchmarks import detector, diffraction, start_up, tomography, traveltime, workflows
from wavemake.core.device import resolve_device
from wavemake.core.errors import InputError


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument(
        "--only", nargs="+", metavar="WORKLOAD", help="for example D1 X1 T1; shots and run only if named"
    )
    parser.add_argument("--json", type=Path, metavar="FILE")
    options = parser.parse_args()
    try:
        device = resolve_device(options.device)
    except InputError as error:
        parser.error(str(error))
    available = diffraction.BENCHMARKS[device] | detector.BENCHMARKS[device] | traveltime.BENCHMARKS[device]
    available |= tomography.BENCHMARKS[device] | start_up.BENCHMARKS[device]
    usual, available = list(available), available | workflows.BENCHMARKS[device]
    if unknown := set(options.only or ()) - set(available):
        parser.error(f"no {device} benchmark {', '.join(sorted(unknown))}; there are {', '.join(available)}")

    rows = []
    print(f"{'workload':<46}{'ms':>11}{'baseline ms':>13}{'ratio':>9}{'target':>8}")
    for name in options.only or usual:
        for row in available[name]():
            rows.append(row)
            verdict = "WRONG" if not row["correct"] else "missed" if row["ratio"] < row["target"] else "ok"
            print(
                f"{row['workload']:<46}{1e3 * row['seconds']:>11.3f}{1e3 * row['baseline_seconds']:>13.3f}"
                f"{row['ratio']:>9.2f}{row['target']:>8.2f}  {verdict:<7}{row['baseline']}",
                flush=True,
            )
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1) + "\n")
    return int(not all(row["correct"] for row in rows))


sys.exit(main())
