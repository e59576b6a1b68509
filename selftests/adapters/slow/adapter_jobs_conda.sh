#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Under mrwatch run, no chosen job on conda-forge's stacks does worse than stock.
. "$(dirname "$0")/../mpi/jobs.sh"

check_rows conda
finish
