# SPDX-License-Identifier: MIT
"""Run one part of the suite, and write its samples as JSON.

Usage: measure.py WORKER_FOLDER PART OUTPUT [WORKLOAD...]
"""

import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Sequence

from suite import CACHES, NEED_A_DEVICE, PARTS, Part, Row

# Rounds in which two threads did not overlap are run again, but not for ever.
TRIES_PER_ROUND = 20
# For what the last contender left to the kernel, which would count against the next.
SETTLE_SECONDS = 0.2


class Worker:
    def __init__(
        self, folder: str, contender: str, workload: str, adapter: bool, wrapper: Sequence[str] = ()
    ) -> None:
        self.name = f"{contender} {workload}"
        self.samples: list[dict[str, float]] = []
        command = [os.path.join(folder, contender), *(["--adapter"] if adapter else []), workload]
        self.process = subprocess.Popen(
            [*wrapper, *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )
        self.answer()

    def answer(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        if not line:
            sys.exit(f"bench: {self.name} failed with status {self.process.wait()}")
        return line

    def run_round(self, operations: int) -> None:
        for _ in range(TRIES_PER_ROUND):
            print(operations, file=self.process.stdin)
            total, loop = map(float, self.answer().split())
            if not math.isnan(total):
                self.samples.append({"total": total, "loop": loop})
                return

    def stop(self) -> None:
        self.process.communicate()
        if self.process.returncode:
            sys.exit(f"bench: {self.name} failed with status {self.process.returncode}")


def measure(folder: str, part: Part, row: Row) -> dict[str, list[dict[str, float]]]:
    """The contenders take turns, so that a change of load or clock speed reaches them all."""
    workers = {
        name: Worker(folder, name, row.workload, part.adapter)
        for name in row.contenders
        if part.adapter or name not in NEED_A_DEVICE
    }
    if row.beside:
        workers["beside"] = Worker(folder, "mrwatch", row.beside.workload, part.adapter)
    for _ in range(row.rounds or part.rounds):
        for worker in workers.values():
            if row.defers_work:
                time.sleep(SETTLE_SECONDS)
            worker.run_round(row.operations)
    for worker in workers.values():
        worker.stop()
    return {name: worker.samples for name, worker in workers.items()}


def version(folder: str, contender: str) -> str:
    command = [os.path.join(folder, contender), "--version"]
    return subprocess.check_output(command, text=True).strip()


def describe_machine() -> dict[str, object]:
    with open("/proc/cpuinfo", encoding="utf-8") as lines:
        models = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return {
        "cpu": models[0] if models else os.uname().machine,
        "cpus": len(os.sched_getaffinity(0)),
        "kernel": os.uname().release,
        "load": round(os.getloadavg()[0], 2),
    }


def main(folder: str, name: str, output: str, *chosen: str) -> None:
    part = PARTS[name]
    machine = describe_machine()
    rows = [
        row
        for row in part.rows
        if (not chosen or row.workload in chosen) and row.cpus <= len(os.sched_getaffinity(0))
    ]
    result = {
        "part": name,
        "machine": machine,
        "versions": {each: version(folder, each) for each in CACHES},
        "samples": {row.workload: measure(folder, part, row) for row in rows},
    }
    with open(output, "w", encoding="utf-8") as file:
        json.dump(result, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
