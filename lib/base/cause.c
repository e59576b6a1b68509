// SPDX-License-Identifier: MIT
/* The names and common sentences of causes, and each thread's record of its last failure. */
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/cause.h"
#include "base/limits.h"
#include "base/sized.h"
#include "base/text.h"

#define RESERVED_RECORDS 16

/* A thread's last cause. */
struct record {
	struct mrw_cause cause;
	atomic_bool taken; /* only in @reserve */
	bool allocated;
};

/*
 * The failure to be recorded may be that memory ran out, when malloc() would fail too. So the first
 * threads to need a record get a static one.
 */
static struct record reserve[RESERVED_RECORDS];

static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static pthread_key_t record_key;
static bool have_key;

/* The last cause without its text and numbers, for a thread that could not allocate a record. */
static __thread struct {
	uint16_t code;
	uint16_t flags;
	int32_t error;
} summary;

const char *mrw_cause_name(unsigned int code)
{
	static const char *const names[] = {
		[MRW_CAUSE_NONE] = "none",
		[MRW_CAUSE_UNKNOWN] = "unknown",
		[MRW_CAUSE_BAD_ARGUMENT] = "bad-argument",
		[MRW_CAUSE_FORKED] = "forked",
		[MRW_CAUSE_MEMLOCK_SOFT] = "memlock-soft",
		[MRW_CAUSE_MEMLOCK_HARD] = "memlock-hard",
		[MRW_CAUSE_MEMLOCK_ZERO] = "memlock-zero",
		[MRW_CAUSE_NO_MEMORY] = "no-memory",
		[MRW_CAUSE_DEVICE_ENTRIES] = "device-entries",
		[MRW_CAUSE_RDMA_CGROUP] = "rdma-cgroup",
		[MRW_CAUSE_MAP_COUNT] = "map-count",
		[MRW_CAUSE_BUDGET] = "budget",
		[MRW_CAUSE_HOLE] = "hole",
		[MRW_CAUSE_READ_ONLY] = "read-only",
		[MRW_CAUSE_PROT_NONE] = "prot-none",
		[MRW_CAUSE_IO_MAPPING] = "io-mapping",
		[MRW_CAUSE_SHARED_FILE] = "shared-file",
		[MRW_CAUSE_NO_MODULE] = "no-module",
		[MRW_CAUSE_NO_PERMISSION] = "no-permission",
		[MRW_CAUSE_WRONG_ABI] = "wrong-abi",
		[MRW_CAUSE_MODULE_LIMIT] = "module-limit",
		[MRW_CAUSE_DISABLED] = "disabled",
		[MRW_CAUSE_MEMLOCK_USER] = "memlock-user",
		[MRW_CAUSE_HUGE_PAGES] = "huge-pages",
		[MRW_CAUSE_FILE_SPACE] = "file-space",
		[MRW_CAUSE_BAD_PAGE] = "bad-page",
		[MRW_CAUSE_GPU_MEMORY] = "gpu-memory",
	};

	return names[code < sizeof(names) / sizeof(names[0]) ? code : MRW_CAUSE_UNKNOWN];
}

static int positive(int error)
{
	return error < 0 ? (int)-(unsigned int)error : error;
}

const char *mrw_error_text_r(int error, char *buf, size_t size)
{
#ifdef __GLIBC__
	return strerror_r(positive(error), buf, size);
#else
	strerror_r(positive(error), buf, size);
	return buf;
#endif
}

static void __attribute__((format(printf, 4, 0)))
set(struct mrw_cause *cause, enum mrw_cause_code code, int error, const char *fmt, va_list args)
{
	*cause = (struct mrw_cause){
		.size = sizeof(*cause),
		.code = code,
		.error = positive(error),
	};
	vsnprintf(cause->text, sizeof(cause->text), fmt, args);
	mrw_make_plain(cause->text);
}

void mrw_cause_set(struct mrw_cause *cause, enum mrw_cause_code code, int error, const char *fmt,
		   ...)
{
	va_list args;

	va_start(args, fmt);
	set(cause, code, error, fmt, args);
	va_end(args);
}

void mrw_cause_set_device(struct mrw_cause *cause, const char *path, int error)
{
	switch (positive(error)) {
	case ENODEV:
	case ENOENT:
	case ENXIO:
		mrw_cause_set(cause, MRW_CAUSE_NO_MODULE, error,
			      "%.200s is missing or has no driver; load the module "
			      "(modprobe mrwatch) and pass the device into any container, "
			      "or ask 'mrwatch doctor'",
			      path);
		break;
	case EACCES:
	case EPERM:
		mrw_cause_set(cause, MRW_CAUSE_NO_PERMISSION, error,
			      "this process may not open %.200s; give it read and write access "
			      "in the udev rule or the container's device list",
			      path);
		break;
	case EPROTO:
		mrw_cause_set(cause, MRW_CAUSE_WRONG_ABI, error,
			      "%.200s does not have the interface that libmrwatch %s needs; "
			      "install the module and the library from one release",
			      path, MRW_VERSION_STRING);
		break;
	case EUSERS:
		mrw_cause_set(cause, MRW_CAUSE_MODULE_LIMIT, error,
			      "this process has as many contexts of %.200s as the module allows; "
			      "close a cache or monitor, or raise the module's max_contexts",
			      path);
		break;
	case ENOMEM:
		mrw_cause_set(cause, MRW_CAUSE_NO_MEMORY, error,
			      "no memory or address space is left for a context of %.200s; "
			      "raise the job's memory limit or 'ulimit -v'",
			      path);
		break;
	case EMFILE:
		mrw_cause_set(cause, MRW_CAUSE_UNKNOWN, error,
			      "no file descriptor is left for %.200s; close some, "
			      "or raise 'ulimit -n'",
			      path);
		break;
	default:
		mrw_cause_set(cause, MRW_CAUSE_UNKNOWN, error,
			      "%.200s cannot be used (%s); ask 'mrwatch doctor'", path,
			      mrw_error_text(error));
	}
}

static bool putting_helps(const struct mrw_cause *cause)
{
	uint64_t others = cause->used > cause->held_bytes ? cause->used - cause->held_bytes : 0;

	switch (cause->code) {
	case MRW_CAUSE_MEMLOCK_SOFT:
	case MRW_CAUSE_MEMLOCK_HARD:
	case MRW_CAUSE_MEMLOCK_USER:
		return others <= cause->limit &&
		       mrw_pinned_size(cause->addr, cause->len) <= cause->limit - others;
	case MRW_CAUSE_NO_MEMORY:
	case MRW_CAUSE_DEVICE_ENTRIES:
	case MRW_CAUSE_RDMA_CGROUP:
	case MRW_CAUSE_MAP_COUNT:
	case MRW_CAUSE_BUDGET:
	case MRW_CAUSE_UNKNOWN:
		return true;
	default:
		return false;
	}
}

void mrw_cause_add_held(struct mrw_cause *cause, uint64_t regions, uint64_t bytes)
{
	char clause[128];
	size_t len, room;

	cause->held_regions = regions;
	cause->held_bytes = bytes;
	cause->flags &= ~MRW_CAUSE_RETRY;
	if (regions && putting_helps(cause)) {
		cause->flags |= MRW_CAUSE_RETRY;
		snprintf(clause, sizeof(clause),
			 "; callers hold %" PRIu64 " region%s (%s), so put some and retry", regions,
			 regions == 1 ? "" : "s", mrw_size_text(bytes));
	} else {
		snprintf(clause, sizeof(clause), "; releasing regions cannot make it fit");
	}

	room = sizeof(cause->text) - strlen(clause) - 1;
	len = strnlen(cause->text, room);
	snprintf(cause->text + len, sizeof(cause->text) - len, "%s", clause);
	mrw_make_plain(cause->text);
}

int mrw_cause_copy_out(struct mrw_cause *theirs, const struct mrw_cause *ours)
{
	return mrw_sized_out(theirs, ours, sizeof(*ours), mrw_size_through(struct mrw_cause, text));
}

static void release_record(void *data)
{
	struct record *record = data;

	if (record->allocated)
		free(record);
	else
		record->taken = false;
}

static void create_key(void)
{
	have_key = !pthread_key_create(&record_key, release_record);
}

static struct record *my_record(void)
{
	pthread_once(&key_once, create_key);
	return have_key ? pthread_getspecific(record_key) : NULL;
}

static struct record *new_record(void)
{
	struct record *record;

	if (!have_key)
		return NULL;
	for (record = reserve; record < reserve + RESERVED_RECORDS; record++) {
		if (atomic_exchange(&record->taken, true))
			continue;
		if (!pthread_setspecific(record_key, record))
			return record;
		record->taken = false;
		return NULL;
	}

	record = malloc(sizeof(*record));
	if (!record || pthread_setspecific(record_key, record)) {
		free(record);
		return NULL;
	}
	record->allocated = true;
	return record;
}

void mrw_cause_record(const struct mrw_cause *cause)
{
	struct record *record = my_record() ?: new_record();

	if (record)
		record->cause = *cause;
	summary.code = cause->code;
	summary.flags = cause->flags;
	summary.error = cause->error;
}

int mrw_fail(enum mrw_cause_code code, int error, const char *fmt, ...)
{
	struct mrw_cause cause;
	va_list args;

	va_start(args, fmt);
	set(&cause, code, error, fmt, args);
	va_end(args);
	mrw_cause_record(&cause);
	return -cause.error;
}

int mrw_last_cause(struct mrw_cause *cause)
{
	const struct record *record = my_record();
	struct mrw_cause rebuilt;

	if (record)
		return mrw_cause_copy_out(cause, &record->cause);

	if (summary.code == MRW_CAUSE_NONE)
		mrw_cause_set(&rebuilt, MRW_CAUSE_NONE, 0, "nothing has failed in this thread");
	else
		mrw_cause_set(&rebuilt, summary.code, summary.error,
			      "%s (%s); there was no memory to keep the details",
			      mrw_cause_name(summary.code), mrw_error_text(summary.error));
	rebuilt.flags = summary.flags;
	return mrw_cause_copy_out(cause, &rebuilt);
}
