#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The preload, built here, serves a program in an Apptainer image that has only RHEL 8's glibc.
# shellcheck disable=SC2016 # code for an inner shell
. "$(dirname "$0")/../mpi/checks.sh"

image=/run/scratch/image stack=$(readlink -f "$PROGRAMS/conda/openmpi")
mkdir -p $image/{lib64,bin,etc,tmp,proc,sys,dev,root,var/tmp} "$image$stack" "$image$MRW_BUILD"
cp -L "$PROGRAMS"/conda/sysroot_linux-64-2.28/*/sysroot/lib64/{ld-linux-*,lib{c,dl,m,pthread,rt}.so.?} \
	$image/lib64
cp /bin/busybox $image/bin/sh
PATH+=:$PROGRAMS/conda/apptainer/bin
inside=(apptainer --silent exec --no-home --pwd / --bind "$stack,$MRW_BUILD" "$image")
perftest=("$stack/bin/ucx_perftest" -l -t tag_bw -s 65536 -n 20 -w 0)

measure "${inside[@]}" /lib64/libc.so.6
check the_image_has_the_old_libc said 1 'version 2\.28'

measure "${inside[@]}" "${perftest[@]}"
keep_as_stock
measure env LD_BIND_NOW=1 mrwatch run --report -- "${inside[@]}" "${perftest[@]}"
check a_program_in_it_is_served said 1 "$WHO ucx [0-9.]+: protected.*: watched=[1-9].* hooks=added"
check and_registers_no_more holds 'kernel <= stock_kernel && stock_status == 0'

# The old loader picks other versions of a symbol than a new one does.
cp "$PROGRAMS/conda/libfabric-1.22.0/bin/fi_info" $image/bin
measure mrwatch run -- "${inside[@]}" /bin/sh -c 'LD_LIBRARY_PATH=$0/lib fi_info -p verbs' "$stack"
check libfabric_finds_the_device said '[1-9][0-9]*' 'domain: rxe0'

measure env LD_PRELOAD="$MRW_BUILD/lib/libmrwatch.so.0" "${inside[@]}" "${perftest[@]}"
check a_preload_that_needs_more_stops_it ended '[1-9][0-9]*' '[1-9]' 'GLIBC_2.* not found'

# MPI jobs, in an image that has no mrwatch and into which none is bound.
. "$MRW_TOP/selftests/support/image.sh"
image=/run/scratch/mpi
make_mpi_image $image
select_mpi conda openmpi ucx
export PMIX_MCA_gds=hash
inside=(apptainer --silent exec --no-home --pwd / --bind "$stack" "$image")

measure "${launcher[@]}" "${inside[@]}" /app p2p
check an_mpi_job_in_it_corrupts holds 'corrupt > 0'
measure "${launcher[@]}" mrwatch run --report -- "${inside[@]}" /app p2p
check_mpi_results launcher_outside added
MRWATCH_REPORT=1 measure mrwatch run -- "${launcher[@]}" "${inside[@]}" /app p2p
check_mpi_results around_the_launcher added

install -D -t $image/opt/bin "$MRW_BUILD/bin/mrwatch"
install -D -t $image/opt/lib "$MRW_BUILD/lib/libmrwatch-preload.so.0"
MRWATCH_REPORT=1 measure "${inside[@]}" /bin/sh -c 'LD_LIBRARY_PATH=$0/lib exec "$@"' "$stack" \
	/opt/bin/mrwatch run -- "${launcher[@]}" /app p2p
check_mpi_results mrwatch_inside added
finish
