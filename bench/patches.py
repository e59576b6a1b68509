# SPDX-License-Identifier: MIT
"""Count what a cache of libfabric or UCX costs, built from one source with and without our patch.

Usage: patches.py WORKER_FOLDER BUILDS_FOLDER
"""

import sys

import stacks
from suite import RXE_KEY_CYCLE

# The worker, the call that it makes, and the stack that has it.
CALLS = [
    ("libfabric", "fi_mr_reg", "libfabric"),
    ("ucp", "ucp_mem_map", "ucx"),
    ("ucx", "ucs_rcache_get", "ucx"),
]
# The workload, its title, the operations in a round, and the most that it may cost over stock.
ROWS = [
    ("hot", "Hit", 4096, 1.03),
    ("unwatched", "Map and unmap a page, 512 cached elsewhere", 8192, 1.00),
    ("written-4k", "Map, write, miss, put, unmap: 4 KiB", RXE_KEY_CYCLE, None),
    ("written-1m", "Map, write, miss, put, unmap: 1 MiB", 64, None),
]


def main(folder: str, builds: str) -> None:
    for contender, call, stack in CALLS:
        wrappers = [
            ("env", f"LD_LIBRARY_PATH={builds}/{stack}-{variant}/lib:{builds}/mrwatch/lib")
            for variant in ("stock", "patched")
        ]
        print(f"\n{call + ': instructions':44} {'stock':>9} {'patched':>9} {'ratio':>6}", flush=True)
        for workload, title, operations, target in ROWS:
            stock, ours = stacks.measure(folder, contender, workload, operations, wrappers)
            line = f"{title:44} {stock:9.0f} {ours:9.0f} {ours / stock:6.3f}"
            if target:
                line += f"  {target:.2f}: {'met' if ours / stock <= target else 'MISSED'}"
            print(line, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
