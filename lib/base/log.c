// SPDX-License-Identifier: MIT
/*
 * Formatting, rate-limiting and delivering log lines. All shared state is atomic, so there is no
 * lock that a forked child could inherit locked.
 */
#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "base/compiler.h"
#include "base/figures.h"
#include "base/text.h"
#include "base/log.h"

#define LINE_SIZE 1024
#define BURST_LINES 20
#define BURST_SECONDS 60
#define REMEMBERED_WARNINGS 128
#define LEVEL_UNSET (-1)

struct rate_limit {
	_Atomic int64_t start;
	_Atomic uint64_t lines;
};

/*
 * The library and each adapter link their own copy of this file. This variable is exported so that
 * the dynamic linker gives all the copies the same one, and mrw_set_log() reaches them all.
 */
MRW_EXPORTED_DATA struct mrw_log_target {
	_Atomic int level;
	_Atomic(mrw_log_fn) fn;
} mrw_log_target = { .level = LEVEL_UNSET };

static _Thread_local bool for_node;
static _Thread_local bool bypasses_callback;
/* One for each level, so that information never crowds out a warning. */
static struct rate_limit rate_limits[MRW_LOG_DEBUG];
static _Atomic uint64_t warned[REMEMBERED_WARNINGS];

int mrw_parse_log_level(const char *text)
{
	static const char *const names[] = {
		[MRW_LOG_OFF] = "off none quiet 0",
		[MRW_LOG_WARN] = "warn warning 1",
		[MRW_LOG_INFO] = "info 2",
		[MRW_LOG_DEBUG] = "debug 3",
	};

	for (int level = MRW_LOG_OFF; level <= MRW_LOG_DEBUG; level++)
		if (mrw_is_one_of(text, names[level]))
			return level;
	return -EINVAL;
}

int mrw_set_log(enum mrw_log_level level, mrw_log_fn fn)
{
	if ((unsigned int)level > MRW_LOG_DEBUG)
		return -EINVAL;
	mrw_log_target.fn = fn;
	mrw_log_target.level = (int)level;
	return 0;
}

bool mrw_log_enabled(enum mrw_log_level level)
{
	int current = mrw_log_target.level;

	if (current == LEVEL_UNSET) {
		const char *text = secure_getenv("MRWATCH_LOG");
		int wanted = text ? mrw_parse_log_level(text) : -EINVAL;

		if (wanted < 0)
			wanted = MRW_LOG_WARN;
		if (atomic_compare_exchange_strong(&mrw_log_target.level, &current, wanted))
			current = wanted;
	}
	return (int)level <= current;
}

/* The slot that now remembers @line, or NULL if it has been said before. */
static _Atomic uint64_t *remember(const char *line)
{
	uint64_t hash = mrw_hash_text(line) | 1ULL << 63;
	_Atomic uint64_t *slot;

	for (slot = warned; slot < warned + REMEMBERED_WARNINGS; slot++)
		if (*slot == hash)
			return NULL;
	for (slot = warned; slot < warned + REMEMBERED_WARNINGS; slot++) {
		uint64_t old = 0;

		if (atomic_compare_exchange_strong(slot, &old, hash))
			return slot;
		if (old == hash)
			return NULL;
	}
	slot = &warned[hash % REMEMBERED_WARNINGS];
	*slot = hash;
	return slot;
}

/* The position of a new line in the current burst, from 1. */
static uint64_t count_line(struct rate_limit *limit)
{
	int64_t start = limit->start;
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	now.tv_sec += BURST_SECONDS; /* so that the first line starts a burst */
	if (now.tv_sec - start >= BURST_SECONDS &&
	    atomic_compare_exchange_strong(&limit->start, &start, now.tv_sec))
		limit->lines = 0;
	return ++limit->lines;
}

/* One write, so that the lines of many ranks do not interleave. */
static void write_stderr(enum mrw_log_level level, const char *line)
{
	char buf[LINE_SIZE + 128];
	struct utsname node;
	int len;

	uname(&node);
	len = snprintf(buf, sizeof(buf), "mrwatch: %s:%d: %s%.*s\n", node.nodename, getpid(),
		       level == MRW_LOG_WARN ? "warning: " : "", LINE_SIZE, line);
	while (write(STDERR_FILENO, buf, len) < 0 && errno == EINTR)
		;
}

static void emit(enum mrw_log_level level, const char *line)
{
	mrw_log_fn fn = bypasses_callback ? NULL : mrw_log_target.fn;

	(fn ?: write_stderr)(level, line);
}

static void emit_limited(enum mrw_log_level level, const char *line)
{
	_Atomic uint64_t *slot = NULL;
	uint64_t position;

	if (level == MRW_LOG_WARN) {
		slot = remember(line);
		if (!slot || (for_node && !mrw_first_on_node(*slot)))
			return;
	}
	position = count_line(&rate_limits[level]);
	if (position <= BURST_LINES) {
		emit(level, line);
		return;
	}
	if (slot)
		*slot = 0;
	if (position == BURST_LINES + 1)
		emit(level, "too many messages; dropping the rest for up to a minute");
}

void mrw_log(enum mrw_log_level level, const char *fmt, ...)
{
	char line[LINE_SIZE];
	va_list args;
	int saved;

	if (!mrw_log_enabled(level))
		return;

	saved = errno;
	va_start(args, fmt);
	vsnprintf(line, sizeof(line), fmt, args);
	va_end(args);
	mrw_make_plain(line);
	if (level >= MRW_LOG_DEBUG)
		emit(level, line);
	else
		emit_limited(level, line);
	errno = saved;
}

bool mrw_log_for_node(bool on)
{
	bool before = for_node;

	for_node = on;
	return before;
}

void mrw_log_bypass_callback(void)
{
	bypasses_callback = true;
}

void mrw_log_requested(char *line)
{
	mrw_make_plain(line);
	emit(MRW_LOG_INFO, line);
}
