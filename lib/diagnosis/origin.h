/* SPDX-License-Identifier: MIT */
/* Where a locked-memory limit was set. */
#ifndef MRW_ORIGIN_H
#define MRW_ORIGIN_H

#include "base/process.h"
#include "diagnosis/batch.h"

enum mrw_origin_kind {
	MRW_ORIGIN_BATCH_DAEMON,
	MRW_ORIGIN_BATCH_PAM, /* the PAM session that a batch system opened for the job */
	MRW_ORIGIN_SLURM_PROPAGATION, /* copied from the shell that submitted the job */
	MRW_ORIGIN_SYSTEMD_UNIT,
	MRW_ORIGIN_SYSTEMD_USER, /* a user's systemd manager */
	MRW_ORIGIN_DAEMON, /* any other child of init */
	MRW_ORIGIN_LOGIN,
	MRW_ORIGIN_PAST_LOGIN, /* a process that outlived its login */
	MRW_ORIGIN_CONTAINER,
	MRW_ORIGIN_PROCESS, /* an ordinary process, whose parent has another limit */
	MRW_ORIGIN_HIDDEN, /* /proc hides the rest of the ancestors */
	MRW_ORIGIN_INIT,
};

struct mrw_origin {
	enum mrw_origin_kind kind;
	bool soft; /* which of the two limits was traced */
	uint64_t limit;
	struct mrw_process process; /* the one to name */
	char role[128]; /* a clause to follow its name, such as "a batch daemon" */
	char unit[256]; /* the system service whose LimitMEMLOCK decides, or "" */
	const char *pam_service; /* for MRW_ORIGIN_LOGIN */
	const struct mrw_batch_system *batch; /* for the first three kinds */
};

/* Trace the soft or the hard limit of @process through its ancestors. */
void mrw_trace_memlock(const struct mrw_process *process, bool soft, struct mrw_origin *origin);

#define MRW_ORIGIN_TEXT_SIZE 300

/*
 * Write one plain sentence, without a full stop, on who set the caller's hard
 * limit and how to raise it. It fits in MRW_ORIGIN_TEXT_SIZE bytes. False, with
 * @text empty, if there is no hard limit or /proc cannot be read. Keeps errno.
 */
bool mrw_describe_memlock_origin(char *text, size_t size);

#endif /* MRW_ORIGIN_H */
