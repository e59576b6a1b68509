/* SPDX-License-Identifier: MIT */
/* The settings that come from MRWATCH_* environment variables. */
#ifndef MRW_SETTINGS_H
#define MRW_SETTINGS_H

#include <mrwatch/base.h>

/* The default exit status of an audited process that has used a stale key. */
#define MRW_AUDIT_STATUS 99

struct mrw_settings {
	const char *device; /* MRWATCH_DEVICE, or MRWATCH_DEVICE_PATH */
	const char *state_dir; /* MRWATCH_STATE_DIR, or /dev/shm */
	uint64_t max_bytes; /* MRWATCH_MAX_BYTES; 0 if unset */
	uint64_t max_regions; /* MRWATCH_MAX_REGIONS; 0 if unset */
	const char *uncached_by; /* the variable that set @uncached, or NULL */
	bool uncached; /* MRWATCH_MODE=uncached, or a limit of 0 */
	bool strict; /* MRWATCH_STRICT */
	bool reaper; /* MRWATCH_REAPER */
	bool no_reaper; /* MRWATCH_REAPER is set, and off */
	bool merge; /* MRWATCH_MERGE; true if unset */
	bool report; /* MRWATCH_REPORT */
	bool keep_hooks; /* MRWATCH_KEEP_HOOKS */
	bool run_strict; /* MRWATCH_RUN_STRICT */
	bool audit_stop; /* MRWATCH_AUDIT_STOP */
	bool audit_revoke; /* MRWATCH_AUDIT_REVOKE */
	int audit_status; /* MRWATCH_AUDIT_STATUS, or MRW_AUDIT_STATUS */
	const char *audit_json; /* MRWATCH_AUDIT_JSON, or NULL */
};

/* Read the environment now. A bad value or name is ignored with a warning. */
void mrw_read_settings(struct mrw_settings *settings);

/* A number from 0 to 255. */
bool mrw_parse_status(const char *text, int *status);

/* Each of these reads one setting and logs nothing, for a process that may never use RDMA. */
const char *mrw_state_dir(void);
bool mrw_report_is_wanted(void);
bool mrw_is_switched_off(void);

#endif /* MRW_SETTINGS_H */
