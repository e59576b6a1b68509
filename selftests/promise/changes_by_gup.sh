#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The catalogue again, with the module reading page tables as it does on a kernel that it does not know.
DIRECT=/sys/module/mrwatch/parameters/direct_walk

usual=$(<$DIRECT)
trap 'echo "$usual" >$DIRECT' EXIT
echo N >$DIRECT
"$(dirname "$0")/changes_catalogue" "$@"
