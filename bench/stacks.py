# SPDX-License-Identifier: MIT
"""Count what fi_mr_reg() and ucp_mem_map() cost, stock and under mrwatch run.

Usage: stacks.py WORKER_FOLDER
"""

import statistics
import sys
import time
from collections.abc import Sequence

from measure import SETTLE_SECONDS, Worker, version
from suite import RXE_KEY_CYCLE

ROUNDS = 7
CALLS = {"libfabric": "fi_mr_reg", "ucp": "ucp_mem_map"}
WRAPPERS = ((), ("mrwatch", "run", "--"))
# The workload, its title, the operations in a round, and the most that it may cost over stock.
ROWS = [
    ("hot", "Hit", 4096, 1.15),
    ("unwatched", "Map and unmap a page, 512 cached elsewhere", 8192, 1.05),
    ("miss-4k", "Map, miss, put, unmap: 4 KiB", RXE_KEY_CYCLE, 1.20),
    ("miss-1m", "Map, miss, put, unmap: 1 MiB", 64, 1.10),
    ("written-4k", "Map, write, miss, put, unmap: 4 KiB", RXE_KEY_CYCLE, 1.20),
    ("written-1m", "Map, write, miss, put, unmap: 1 MiB", 64, 1.10),
]


def measure(
    folder: str,
    contender: str,
    workload: str,
    operations: int,
    wrappers: Sequence[Sequence[str]] = WRAPPERS,
) -> list[float]:
    workers = [Worker(folder, contender, workload, True, wrapper) for wrapper in wrappers]
    for _ in range(ROUNDS):
        for worker in workers:
            time.sleep(SETTLE_SECONDS)
            worker.run_round(operations)
    for worker in workers:
        worker.stop()
    return [
        statistics.median(sample["total"] - sample["loop"] for sample in worker.samples)
        for worker in workers
    ]


def main(folder: str) -> None:
    for contender, call in CALLS.items():
        title = f"{call}, {version(folder, contender)}: instructions"
        print(f"\n{title:44} {'stock':>9} {'mrwatch':>9} {'ratio':>6}", flush=True)
        for workload, title, operations, target in ROWS:
            stock, ours = measure(folder, contender, workload, operations)
            verdict = f"{target:.2f}: {'met' if ours / stock <= target else 'MISSED'}"
            print(f"{title:44} {stock:9.0f} {ours:9.0f} {ours / stock:6.3f}  {verdict}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
