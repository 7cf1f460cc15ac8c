"""Measures gpuforest in SQL, on the server that PGHOST names. `make bench-sql` starts one.

Every figure is printed beside its target, and every answer is checked. The targets of the scans
are for a GPU; without one the same queries run on the CPU, over fewer rows.
"""

import argparse
import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from in_sql import (
    alternatives,
    choice,
    jobs,
    latency,
    libraries,
    pages,
    pipelines,
    real_table,
    scans,
)
from in_sql.setting import Setting, Skipped

GPU_ROWS = 10_000_000
CPU_ROWS = 200_000

PARTS: dict[str, Callable[[Setting], None]] = {
    part.__name__: part
    for part in (
        choice.auto,  # first, while the shared worker is not yet running
        latency.lookup,
        real_table.whole_row,
        real_table.view,
        real_table.join,
        real_table.other_types,
        real_table.jsonb,
        real_table.explain,
        real_table.resolve,
        libraries.one_thread,
        pipelines.pipelines,
        scans.select_list,
        scans.aggregate,
        scans.columns,
        scans.memory,
        scans.contributions,
        pages.pages,
        pages.pages_choice,
        pages.pages_updated,
        pages.pages_cold,
        jobs.bad_rows,
        jobs.job_runs,
        jobs.job_trigger,
        latency.loading,
        alternatives.with_gpuforest,
        alternatives.round_trip,
        alternatives.plpython,
        alternatives.case_expressions,
    )
}


def run(setting: Setting, name: str) -> bool:
    print(f"{name}: {PARTS[name].__doc__}", flush=True)
    start = time.monotonic()
    try:
        PARTS[name](setting)
    except Skipped as reason:
        print(f"  skipped: {reason}")
    except Exception:
        traceback.print_exc()
        return False
    print(f"  ({time.monotonic() - start:.0f} s)", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="made by bench/workloads.py")
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(PARTS))
    parser.add_argument("--rows", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--workers", type=int, default=min(15, (os.cpu_count() or 2) - 1))
    parser.add_argument("--stand-in", action="store_true", help="rehearse without a GPU")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    given = parser.parse_intermixed_args()
    if unknown := [name for name in given.parts if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]}; choose from {', '.join(PARTS)}")

    setting = Setting(given.directory, given.rows, given.repeats, given.workers, given.stand_in)
    with setting.connect() as conn:
        conn.execute("CREATE EXTENSION IF NOT EXISTS gpuforest")
    device = setting.best_device()
    setting.rows = given.rows or (GPU_ROWS if device == "gpu" else CPU_ROWS)
    print(f"{setting.rows:,} rows, on the {device.upper()}")
    if device == "cpu" and given.parts not in (["one_thread"], ["pipelines"]):
        print("The scans' targets are for a GPU, so expect to miss them.")
    passed = [run(setting, name) for name in given.parts or PARTS]
    if given.json:
        given.json.write_text(json.dumps(setting.figures, indent=2) + "\n")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
