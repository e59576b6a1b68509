# SPDX-License-Identifier: GPL-2.0-only
"""Like reuse.c, through mpi4py. The buffer is in a file, in which holes are punched."""

import ctypes
import mmap
import os

from mpi4py import MPI

BYTES, ROUNDS, REPEATS = 128 * 1024, 5, 16
PUNCH_HOLE = 3

world = MPI.COMM_WORLD
libc = ctypes.CDLL(None)
file = libc.memfd_create(b"buffer", 0)
os.ftruncate(file, BYTES)
buffer = mmap.mmap(file, BYTES)
corrupt = 0
for turn in range(1, ROUNDS + REPEATS + 1):
    pattern = bytes([turn]) * BYTES
    if world.rank == 0:
        buffer[:] = pattern
        world.Send(buffer, 1)
    else:
        world.Recv(buffer, 0)
        corrupt += buffer[:] != pattern
    if turn <= ROUNDS and "THROUGH_LIBC" in os.environ:
        buffer.close()
        buffer = mmap.mmap(file, BYTES)
    elif turn <= ROUNDS:
        libc.fallocate(file, PUNCH_HOLE, ctypes.c_long(0), ctypes.c_long(BYTES))
if world.rank == 1:
    print(f"corrupt={corrupt}\ntransfers={ROUNDS + REPEATS}", flush=True)
world.Barrier()
