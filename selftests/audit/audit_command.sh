#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# mrwatch audit itself: its options, its summary, its exit status and its JSON.
. "$(dirname "$0")/../support/tap.sh"

cd "$(dirname "$0")" || exit
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
buggy=(./homemade_cache apples pears plums)

# json_holds FOLDER EXPRESSION: of the one file there, as "report" and its first "finding".
json_holds() {
	python3 -c 'import json, sys
report = json.load(open(sys.argv[2]))
finding = (report["findings"] or [None])[0]
sys.exit(None if len(sys.argv) == 3 and eval(sys.argv[1]) else f"{sys.argv[2:]}: {report}")' "($2)" "$1"/*
}

lacks() {
	! "${@:2}" 2>&1 | grep -- "$1"
}

check the_bug_is_silent_without_it ends 0 '*sent pears, and the peer received apples*' "${buggy[@]}"
check a_stale_key_gives_99 ends 99 \
	'mrwatch: *: audit: stale key 0x* in a send or write*send_word*homemade_cache.c:*munmap()*cached_key*' \
	mrwatch audit -- "${buggy[@]}"
check the_summary_counts ends 99 \
	'*audit: 2 uses of a stale key in 3 requests, at 1 place; 1 remote key had lost all pages'$'\n''*plums*' \
	mrwatch audit -- "${buggy[@]}"
check nothing_found_comes_with_a_number ends 0 '*audit: nothing found in 1 request*' \
	mrwatch audit ./homemade_cache apples
check and_does_not_say_stale_key lacks 'stale key' mrwatch audit ./homemade_cache apples
check an_unchecked_buffer_gets_its_reason ends 0 '*1 buffer could not be checked, because we did not see its key*' \
	mrwatch audit helpers/unknown_key
check silent_without_rdma ends 7 '' mrwatch audit -- sh -c 'exit 7'
check chosen_status ends 3 '*' mrwatch audit --status=3 -- "${buggy[@]}"
check the_programs_own_status ends 0 '*stale key*' mrwatch audit --status 0 -- "${buggy[@]}"
check stops_at_the_first ends 99 '*1 use of a stale key in 2 requests*' mrwatch audit --stop -- "${buggy[@]}"
check revoking_turns_wrong_bytes_into_an_error ends 99 "*transfer of 'pears' failed*and 1 revoked*" \
	mrwatch audit --revoke -- "${buggy[@]}"
check works_beside_mrwatch_run ends 99 '*2 uses of*' mrwatch run -- mrwatch audit -- "${buggy[@]}"
check works_around_mrwatch_run ends 99 '*2 uses of*' mrwatch audit -- mrwatch run -- "${buggy[@]}"

PMI_RANK=5 mrwatch audit --json="$scratch/a \"b\"" -- "${buggy[@]}" &>/dev/null
check json_is_named_by_the_rank test -e "$scratch/a \"b\""/rank5.guest.*.json
check json_has_the_finding json_holds "$scratch/a \"b\"" 'report["rank"] == "5"
	and report["requests"] == 3 and report["remote_keys_without_pages"] == 1 and finding["uses"] == 2
	and finding["bytes"] == 65536 and finding["change"]["call"] == "munmap"
	and finding["change"]["pid"] == report["pid"]
	and "send_word" in [frame["function"] for frame in finding["use"]["stack"]]
	and [frame["function"] for frame in finding["registration"]["stack"]]
		== ["__ibv_reg_mr", "cached_key", "send_word", "main"]'

check without_the_module_it_says_so ends 0 '*audit: nothing was checked: /nonexistent is missing*' \
	env MRWATCH_DEVICE=/nonexistent mrwatch audit --json="$scratch/none" -- "${buggy[@]}"
check and_so_does_the_json json_holds "$scratch/none" 'report["blind_spots"] == ["no-module"]'

DIRECT='*direct interface*UCX_TLS=rc_verbs*nothing found in 0 requests; direct posts were not checked'
check a_direct_queue_pair_is_named ends 0 "$DIRECT" mrwatch audit helpers/mlx5_stand_in objects 1
check and_one_made_by_devx ends 0 "$DIRECT" mrwatch audit helpers/mlx5_stand_in command 0x500
check a_direct_completion_queue_is_not lacks direct mrwatch audit helpers/mlx5_stand_in objects 2
check nor_are_other_commands lacks direct mrwatch audit helpers/mlx5_stand_in command 0x200

check no_command ends 2 '*no command given*' mrwatch audit --stop
check unknown_option ends 2 "*unknown option '--halt'*" mrwatch audit --halt true
check bad_status ends 2 "*'256' is not a number from 0 to 255*" mrwatch audit --status=256 true
check missing_value ends 2 '*--json needs a value*' mrwatch audit --json
check bad_folder ends 125 "*'/etc/passwd': Not a directory" mrwatch audit --json=/etc/passwd true
finish
