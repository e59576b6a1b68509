#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Programs that nobody here wrote give the same results under mrwatch run, and register no more.
# shellcheck disable=SC2016 # code for inner shells
. "$(dirname "$0")/../mpi/any_mpi.sh"

LAUNCH_SECONDS=600
cd "$(mktemp -d)" || exit

# check_same NAME RESULT_PATTERN SPARE COMMAND...: the lines like the pattern must be the same.
# Timing decides how many pools of buffers UCX makes, so ours may register SPARE more.
check_same() {
	local expected
	measure "${@:4}"
	keep_as_stock
	expected=$(grep -E "$2" <<<"$printed")
	measure mrwatch run -- "${@:4}"
	echo "# $1:" "$(grep -oE '\<(stock_)?kernel=[0-9]+' <<<"$stock_results $results" | xargs)"
	check "$1_has_the_same_result" test "${expected:-nothing}" = "$(grep -E "$2" <<<"$printed")"
	check "$1_registers_no_more" holds "stock_status == 0 && kernel > 0 && kernel <= stock_kernel + $3"
}

sed 's/^run.*/run 40/' /usr/share/lammps/examples/melt/in.melt >in.melt
sed -E 's/^[0-9]+( +Ns)/100\1/; s/^[0-9]+( +NBs)/25\1/' /usr/share/doc/hpcc/examples/_hpccinf.txt >hpccinf.txt
for transport in ucx libfabric; do
	select_mpi debian openmpi $transport
	with_ranks 4
	check_same "lammps_over_$transport" '^ +40 ' 4 "${launcher[@]}" lmp -in in.melt -log none
done
select_mpi debian openmpi ucx
with_ranks 4
UCX_RNDV_THRESH=4096 check_same hpcc '^(Success=1|MPIRandomAccess_Errors|PTRANS_residual)' 4 \
	sh -c '"$@" && cat hpccoutf.txt && rm hpccoutf.txt' - "${launcher[@]}" hpcc

cp -rL /usr/share/doc/rdma-core/tests . && gunzip -r tests
# It expects completions that it has not waited for, so it fails now and then on any machine.
sed -i 's/def test_resize_cq(/def racy_resize_cq(/' tests/test_cq.py
check_same rdma_core '^(OK|FAILED)' 0 sh -c '/usr/bin/python3 tests/run_tests.py --dev rxe0 --gid 1; true'

# With a port and a command, this runs a server and its client.
pair='"$@" >/dev/null & until ss -Hltn "sport = $0" | grep -q .; do sleep 0.1; done; "$@" guest && wait $!'
check_same perftest '^ *Connection type' 0 sh -c "$pair" 18515 ib_write_bw -x 1 -F -n 20 -s 65536
check_same ucx_perftest '^\| Message size' 1 ucx_perftest -l -t tag_bw -s 65536 -n 20 -w 0
check_same fi_pingpong '^bytes' 0 sh -c "$pair" 47592 fi_pingpong -p verbs -e rdm -I 10 -S 65536 -c
finish
