/* SPDX-License-Identifier: MIT */
/*
 * Building and recording causes. A cause (struct mrw_cause) says why a call failed and what to do
 * about it. Each @error here is an errno of either sign.
 */
#ifndef MRW_BASE_CAUSE_H
#define MRW_BASE_CAUSE_H

#include <mrwatch/cause.h>

/* Resets @cause to this code, error and sentence, with all its other fields zero. */
void mrw_cause_set(struct mrw_cause *cause, enum mrw_cause_code code, int error, const char *fmt,
		   ...) __attribute__((format(printf, 4, 5)));

/* strerror() for an errno of either sign, safe in any thread. */
#define mrw_error_text(error) mrw_error_text_r(error, (char[64]){ 0 }, 64)
const char *mrw_error_text_r(int error, char *buf, size_t size);

/*
 * Explain why the device at @path cannot be used: -ENODEV, -EACCES, -EPROTO,
 * -EUSERS, -ENOMEM, -EMFILE or anything else.
 */
void mrw_cause_set_device(struct mrw_cause *cause, const char *path, int error);

/*
 * Adds to the cause of a shortage how much the cache's callers hold. Sets MRW_CAUSE_RETRY if
 * putting those regions could make the request fit. The sentence is extended to say whether it
 * could.
 */
void mrw_cause_add_held(struct mrw_cause *cause, uint64_t regions, uint64_t bytes);

/* Copy to a caller's struct: 0, or -EINVAL if that is short. */
int mrw_cause_copy_out(struct mrw_cause *theirs, const struct mrw_cause *ours);

/* Keep @cause for this thread's mrw_last_cause(). */
void mrw_cause_record(const struct mrw_cause *cause);

/* Set and record in one step. Returns -errno, for the caller to pass on. */
int mrw_fail(enum mrw_cause_code code, int error, const char *fmt, ...)
	__attribute__((format(printf, 3, 4)));

#endif /* MRW_BASE_CAUSE_H */
