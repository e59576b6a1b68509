#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Prometheus's own tool accepts the metrics, and the alert rules fire on them.
# shellcheck disable=SC2317 # check calls the functions
. "$(dirname "$0")/../../support/tap.sh"
. "$(dirname "$0")/../../support/node.sh"

PATH=$(dirname "$0")/../../../bin:$(dirname "$0")/../helpers:$work/usr/bin:$PATH
export MRWATCH_STATE_DIR=$work

# Only unpacked, since installing it would start a server.
prepare_suite bookworm
suite_download bookworm "$CACHE/prometheus" prometheus
debs=("$CACHE"/prometheus/*.deb)
dpkg-deb --fsys-tarfile "${debs[-1]}" | tar -C "$work" -x ./usr/bin/promtool

accepts() {
	mrwatch stat --prometheus | sed "${1-}" | promtool check metrics
}

refuses() {
	! accepts "$1"
}

# alerts NAME SERIES VALUES [LABELS SUMMARY]: fires after half an hour of these values, or does not.
alerts() {
	mrwatch stat --prometheus | grep -F "$2 " || return
	cat >"$work/test.yml" <<-EOF
		rule_files: ["$MRW_TOP/docs/alerts.yml"]
		tests: [{ interval: 1m, input_series: [{ series: '$2', values: "$3" }],
		  alert_rule_test: [{ eval_time: 30m, alertname: $1, exp_alerts: [${4:+
		    { exp_labels: { $4 \}, exp_annotations: { summary: "$5" \} \}}] }] }]
	EOF
	promtool test rules "$work/test.yml"
}

check empty_node accepts
figures kill 2
check after_a_job accepts
check control refuses s/registrations_total/registrations/
figures noise 1 >"$work/mrwatch-2-$EUID"
check after_noise accepts

FAILURES='mrwatch_registration_failures_total{stack="ucx",cause="hole"}'
NO_HITS='mrwatch_processes_without_hits{stack="ucx"}'
check module_missing alerts MrwatchModuleMissing mrwatch_module_loaded '0x30' ' ' \
	'The module is not loaded on ; run mrwatch doctor there'
check module_reloaded alerts MrwatchModuleMissing mrwatch_module_loaded '1x25 0x5'
check registrations_failing alerts MrwatchRegistrationsFailing "$FAILURES" '0x25 1x5' 'cause: hole' \
	'Registrations fail on  (hole)'
check old_failures alerts MrwatchRegistrationsFailing "$FAILURES" '0x5 9x25'
check never_hits alerts MrwatchJobNeverHits "$NO_HITS" '4x30' 'stack: ucx' \
	'A job on  never hits the cache of ucx'
check slow_start alerts MrwatchJobNeverHits "$NO_HITS" '0x25 4x5'
finish
