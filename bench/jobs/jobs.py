# SPDX-License-Identifier: MIT
"""Measure whole MPI jobs: stock, with the stack's cache off, and by each of our ways in.

Usage: jobs.py BUILD_FOLDER instructions|time

Every contender runs a fixed number of times, and they take turns. Stock runs twice as often, as two
contenders, and the difference between those is the noise.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field

RUNS = 3
ROUND_TRIPS = {"instructions": 16, "time": 2000}
PING_PONGS = ["Reused, 64 KiB", "Reused, 1 MiB", "Fresh, 64 KiB", "Fresh, 1 MiB"]
MELT = "/usr/share/lammps/examples/melt/in.melt"
LAMMPS_STEPS = {"instructions": 10, "time": 1000}
# A ratio above this, and above all of the noise, is marked.
MOST = 1.02
CONTROL = "stock, wasting 10%"

TRANSPORTS = {
    "ucx": "pml=ucx pml_ucx_tls=any pml_ucx_devices=any",
    "libfabric": "pml=cm mtl=ofi mtl_ofi_provider_include=verbs",
}
# Ranks that share the guest's one CPU would otherwise take long to start.
FOR_COUNTING = "mpi_yield_when_idle=1"
CACHE_OFF = {
    "ucx": ["UCX_RCACHE_ENABLE=n", "UCX_IB_REG_METHODS=direct"],
    "libfabric": ["FI_MR_CACHE_MAX_COUNT=0"],
}


@dataclass
class Contender:
    name: str
    words: list[str]  # for env(1), before the program
    baseline: str = "stock"
    samples: dict[str, list[float]] = field(default_factory=dict)


def contenders(build: str, stack: str) -> list[Contender]:
    found = [
        Contender("stock", []),
        Contender("stock, again", []),
        Contender(CONTROL, ["WASTED_PERCENT=10"]),
        Contender("stock, cache off", CACHE_OFF[stack]),
        Contender("mrwatch run", [f"{build}/bin/mrwatch", "run", "--"]),
    ]
    if stack == "libfabric":
        found.append(Contender("plug-in", [f"FI_PROVIDER_PATH={build}/lib/mrwatch/libfabric"]))
    for variant, name in ("stock", "unpatched"), ("patched", "patched"):
        folders = f"{build}/patches/{stack}-{variant}/lib:{build}/lib"
        found.append(Contender(name, [f"LD_LIBRARY_PATH={folders}"], "unpatched"))
    return found


def run_job(build: str, settings: str, contender: Contender, program: list[str]) -> list[float]:
    """The work of both ranks, for each part of the program."""
    environment = dict(("OMPI_MCA_" + each).split("=") for each in settings.split())
    command = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    command += ["env", f"LD_PRELOAD={build}/bench/meter.so", *contender.words, *program]
    job = subprocess.run(
        command, env=os.environ | environment, text=True, check=False, timeout=600,
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
    )
    work = [re.findall(rf"rank {rank} worked (\d+)", job.stdout) for rank in (0, 1)]
    if job.returncode or not work[0] or "mrwatch:" in job.stdout:
        sys.exit(f"bench: {' '.join(command)} failed:\n{job.stdout}")
    return [float(first) + float(second) for first, second in zip(*work, strict=True)]


def measure(build: str, unit: str, stack: str, melt: str) -> list[Contender]:
    settings = f"btl=self osc=^ucx {TRANSPORTS[stack]} {FOR_COUNTING if unit == 'instructions' else ''}"
    # Both ranks see the whole of the time that passes.
    ranks = 2 if unit == "time" else 1
    trips = ROUND_TRIPS[unit]
    everyone = contenders(build, stack)
    for _ in range(RUNS):
        for contender in everyone:
            work = run_job(build, settings, contender, [f"{build}/bench/ping_pong", str(trips)])
            results = {title: each / trips for title, each in zip(PING_PONGS, work, strict=True)}
            (results["LAMMPS"],) = run_job(build, settings, contender, ["lmp", "-in", melt, "-log", "none"])
            for title, result in results.items():
                contender.samples.setdefault(title, []).append(result / ranks)
    return everyone


def print_table(title: str, everyone: list[Contender]) -> bool:
    """Returns whether the control was caught."""
    samples = {contender.name: contender.samples[title] for contender in everyone}
    both = samples["stock"] + samples["stock, again"]
    noise = max(both) / min(both)
    caught = False
    print(f"\n{title:22} {'median':>13} {'spread':>7} {'ratio':>7}")
    for contender in everyone:
        own = samples[contender.name]
        median = statistics.median(own)
        ratio = median / statistics.median(samples[contender.baseline])
        worse = ratio > max(MOST, noise)
        caught |= worse and contender.name == CONTROL
        print(
            f"{contender.name:22} {median:13,.0f} {(max(own) - min(own)) / median:7.1%} {ratio:7.3f}"
            + ("  worse" if worse else "")
        )
    return caught


def main(build: str, unit: str) -> None:
    if unit == "instructions":
        os.environ["COUNT_INSTRUCTIONS"] = "1"
    with tempfile.NamedTemporaryFile("w") as melt, open(MELT, encoding="utf-8") as example:
        melt.write(re.sub(r"(?m)^run.*", f"run {LAMMPS_STEPS[unit]}", example.read()))
        melt.flush()
        for stack in TRANSPORTS:
            everyone = measure(build, unit, stack, melt.name)
            what = "instructions of both ranks" if unit == "instructions" else "nanoseconds"
            print(f"\nOpen MPI over {stack}: {what}, for a round trip or for all of LAMMPS")
            for title in everyone[0].samples:
                if not print_table(title, everyone):
                    print("The control was not caught, so this table is too noisy to judge by.")
            sys.stdout.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
