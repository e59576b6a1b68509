#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Counts instructions at a million watches, which takes a guest of its own. Its memory
# lets one user reach max_watches before max_user_bytes.
exec "$MRW_TOP/run" vm --icount --memory 5G --no-build --timeout 1500 -- "$PWD/kmod/helpers/scale_cost" "$@"
