# SPDX-License-Identifier: MIT
"""The rows of the benchmark: what runs, against whom, and the ratio to reach."""

from dataclasses import dataclass, replace

CONTENDERS = {
    "mrwatch": "mrwatch",
    "handle": "by handle",
    "ucx": "UCX",
    "ucp": "UCP",
    "libfabric": "libfabric",
    "none": "no cache",
}
CACHES = ("mrwatch", "ucx", "libfabric")
EVERYONE = (*CACHES, "none")
AGAINST_NONE = ("mrwatch", "none")
NEED_A_DEVICE = ("ucp", "libfabric")
HIT_RATE = "% hits"
# A registration's cost on soft-RoCE varies with its key's number, and repeats after so many.
# With shorter rounds, contenders that take turns would each keep meeting another part of the cycle.
RXE_KEY_CYCLE = 4096


@dataclass(frozen=True)
class Beside:
    """Another workload of mrwatch's, which runs in turn with the row's."""

    workload: str
    title: str
    target: float | None = None


@dataclass(frozen=True)
class Row:
    workload: str  # its name in workloads.c
    title: str
    operations: int  # in a round
    baseline: str = "ucx"
    target: float | None = None  # for mrwatch's figure over the baseline's
    contenders: tuple[str, ...] = CACHES
    beside: Beside | None = None
    cpus: int = 1
    rounds: int | None = None  # if not the part's
    defers_work: bool = False  # the kernel does a part of it later, after a grace period
    best_rate: float | None = None  # the hit rate that no policy can exceed, where that is known


# For mrw_get_handle(), in every row that has it.
HANDLE_TARGET = 0.5
# For hit rates, in points.
MOST_BEHIND_BEST = 10
MOST_BEHIND_PEERS = 2


def hit(workload: str, title: str, operations: int, target: float | None = None) -> Row:
    return Row(workload, title, operations, target=target, contenders=(*CACHES, "handle"))


def keyless_hit(workload: str, title: str, operations: int) -> Row:
    """UCP gives keys out only in packed form, so its own hit is measured in these rows alone."""
    return Row(workload, f"{title}, without reading the key", operations, target=0.6, contenders=(*CACHES, "ucp"))


HOT = "Hit, one region"
RANDOM = "Hit among 512"
WINDOW = "Hit among 512, with 64 held"
SCATTERED = "Hit among 512, placed at random"
SUBRANGES = "Hit at any offset in 64 regions of 4 MiB"

TIMED_HITS = [
    hit("key-hot", HOT, 1 << 16),
    hit("key-random-512", RANDOM, 1 << 16),
    hit("key-random-65536", "Hit among 65,536", 1 << 17, 0.8),
    replace(
        hit("key-two-threads", "Hit, two threads on one region", 1 << 13, 0.1),
        beside=Beside("key-one-thread", "one thread", 1.3),
        cpus=2,
    ),
    hit("key-window-512", WINDOW, 1 << 16),
    hit("key-scattered-512", SCATTERED, 1 << 16),
    hit("key-scattered-65536", "Hit among 65,536, placed at random", 1 << 17),
    hit("key-subranges", SUBRANGES, 1 << 16),
    keyless_hit("hot", HOT, 1 << 16),
    keyless_hit("random-512", RANDOM, 1 << 16),
]

COUNTED_HITS = [
    hit("key-hot", HOT, 1 << 12, 0.65),
    hit("key-random-512", RANDOM, 1 << 12, 0.5),
    hit("key-window-512", WINDOW, 1 << 12),
    hit("key-scattered-512", SCATTERED, 1 << 12),
    keyless_hit("hot", HOT, 1 << 12),
    keyless_hit("random-512", RANDOM, 1 << 12),
]


def kernel_path(workload: str, title: str, operations: int, target: float | None) -> Row:
    return Row(workload, title, operations, "none", target, EVERYONE, defers_work=True)


def against_itself(workload: str, title: str, operations: int, beside: Beside) -> Row:
    return Row(workload, title, operations, contenders=("mrwatch",), beside=beside)


# A round spans many grace periods, and many of mrwatch's batches, so it pays for its deferred work.
KERNEL_PATHS = [
    kernel_path("unwatched", "Map and unmap a page, 512 cached elsewhere", 16384, 1.05),
    kernel_path("unwatched-between", "The same, between two cached regions", 16384, None),
    kernel_path("resident-4k", "First get of resident memory: 4 KiB", RXE_KEY_CYCLE, 1.20),
    kernel_path("resident-contiguous", "First get: 1 MiB of contiguous pages", 64, 1.15),
    kernel_path("resident-scattered", "First get: 1 MiB of scattered pages", 64, 1.15),
    kernel_path("resident-huge", "First get: 1 MiB in a huge page", 64, 1.15),
    kernel_path("written-4k", "Map, write, miss, put, unmap: 4 KiB", RXE_KEY_CYCLE, 1.05),
    kernel_path("written-1m", "Map, write, miss, put, unmap: 1 MiB", 128, 1.02),
    kernel_path("miss-4k", "The same without writing: 4 KiB", RXE_KEY_CYCLE, 1.10),
    kernel_path("miss-1m", "The same without writing: 1 MiB", 128, 1.06),
    kernel_path("stream", "Stream 1 MiB misses over resident huge pages", 96, 1.15),
    Row("pool-2g", "Register 2 GiB of huge pages once, in halves", 1, "none", None, EVERYONE, rounds=3),
    replace(
        against_itself(
            "threads-gone",
            "Miss, hit and unmap, after 256 threads have exited",
            RXE_KEY_CYCLE,
            Beside("no-threads-gone", "before", 1.1),
        ),
        defers_work=True,
    ),
    Row("failing-6000", "A failing get among 6,000 mappings", 512, "none", 3, AGAINST_NONE),
    Row("failing-60000", "A failing get among 60,000 mappings", 512, "none", 3, AGAINST_NONE),
    Row("suspect", "Get 64 MiB, of which 2 MiB are suspect", 1, "none", 0.1, AGAINST_NONE),
    replace(
        against_itself(
            "forked-1g",
            "Get 64 bytes of 1 GiB of huge pages, after fork",
            1,
            Beside("pool-1g", "the first miss", 0.05),
        ),
        rounds=1,
    ),
]

SCALE = [
    against_itself("key-million", "Hit among a million", 1 << 12, Beside("key-thousand", "a thousand")),
    against_itself("miss-million", "Miss and evict among a million", 128, Beside("miss-thousand", "a thousand")),
]

STREAMERS = [
    Row(
        "two-streamers",
        "2 MiB misses by two threads, on separate ranges",
        512,
        "none",
        contenders=("mrwatch", "ucx", "none"),  # libfabric 2.6 hangs: its misses race
        beside=Beside("one-streamer", "one thread"),
        cpus=2,
    )
]


def loop(workload: str, buffers: int) -> Row:
    return Row(workload, f"A loop over {buffers} buffers", 20 * buffers, best_rate=100 * 100 / buffers)


HIT_RATES = [
    loop("loop-101", 101),
    loop("loop-125", 125),
    loop("loop-200", 200),
    Row("skewed", "Zipf's law over 1,000", 4000),
    Row("jumping", "Random among 80, which are replaced every 500 gets", 4000),
    Row("sliding", "Random among 80, of which one is replaced every 8 gets", 4000),
    Row("scans", "Three laps over 50, then a scan of 200 others", 3500),
]

MEMORY = [
    Row("memory", "Memory at 500,000 regions", 1, target=1),
    Row("memory-threads", "The same, each used by 64 threads", 1, target=1),
]


@dataclass(frozen=True)
class Part:
    title: str
    unit: str
    adapter: bool  # if not, registering does nothing, and mrwatch is in manual mode
    rounds: int
    rows: list[Row]


PARTS = {
    "time": Part("Real time, without a device", "ns", False, 101, TIMED_HITS),
    "instructions": Part(
        "Instructions, user and kernel, in an emulated guest on soft-RoCE",
        "instructions",
        True,
        7,
        COUNTED_HITS + KERNEL_PATHS,
    ),
    "adapter": Part("Real time, on the device", "ns", True, 31, TIMED_HITS + KERNEL_PATHS + STREAMERS),
    "scale": Part("Instructions, in manual mode without a device", "instructions", False, 7, SCALE),
    "threads": Part("Real time, in an emulated guest on soft-RoCE", "ns", True, 7, STREAMERS),
    "rates": Part("Hit rates, with a budget of 100 regions", HIT_RATE, True, 1, HIT_RATES),
    "memory": Part("User memory for each region", "bytes", False, 1, MEMORY),
}
