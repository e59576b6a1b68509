/* SPDX-License-Identifier: MIT */
/*
 * The conventions, the version and the log that every part of libmrwatch shares.
 *
 * A function that returns int fails with -errno. Some structs start with @size, so that later
 * releases can add fields. Zero such a struct, and then set @size to its sizeof. The library reads
 * and writes no more than that. It refuses a struct that is too short with -EINVAL, and options
 * that it does not know with -E2BIG.
 */
#ifndef MRWATCH_BASE_H
#define MRWATCH_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * With noplt, a call goes to the library without the jump through the PLT. That jump is a
 * measurable part of a hit.
 */
#if defined(__GNUC__) && __GNUC__ >= 6 && !defined(__clang__)
#define MRW_API __attribute__((visibility("default"), noplt))
#else
#define MRW_API __attribute__((visibility("default")))
#endif

/* A limit that is never reached. */
#define MRW_UNLIMITED UINT64_MAX

/**
 * mrw_version() - version of the library in use
 *
 * Context: Any thread.
 * Return: a static string such as "1.2.3".
 */
MRW_API const char *mrw_version(void);

/**
 * enum mrw_log_level - how much the library says
 * @MRW_LOG_OFF: nothing
 * @MRW_LOG_WARN: what the user should act on; the default
 * @MRW_LOG_INFO: also the mode and budget of each cache
 * @MRW_LOG_DEBUG: also each registration, without a rate limit
 */
enum mrw_log_level {
	MRW_LOG_OFF,
	MRW_LOG_WARN,
	MRW_LOG_INFO,
	MRW_LOG_DEBUG,
};

typedef void (*mrw_log_fn)(enum mrw_log_level level, const char *line);

/**
 * mrw_set_log() - redirect or silence the library's log
 * @level: the most detailed level to report; replaces MRWATCH_LOG
 * @fn: receives each line without a newline, or NULL for standard error
 *
 * @fn may run in any thread that calls the library, with no library lock held.
 *
 * Context: Any thread. The setting is process-wide and survives fork().
 * Return: 0, or -EINVAL for an unknown level.
 */
MRW_API int mrw_set_log(enum mrw_log_level level, mrw_log_fn fn);

#ifdef __cplusplus
}
#endif

#endif /* MRWATCH_BASE_H */
