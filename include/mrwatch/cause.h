/* SPDX-License-Identifier: MIT */
/* Why a registration failed, and what to do about it. */
#ifndef MRWATCH_CAUSE_H
#define MRWATCH_CAUSE_H

#include <mrwatch/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * enum mrw_cause_code - kinds of failure; later releases may add more
 * @MRW_CAUSE_NONE: nothing failed
 * @MRW_CAUSE_UNKNOWN: only the errno is known
 * @MRW_CAUSE_BAD_ARGUMENT: the request itself is wrong
 * @MRW_CAUSE_FORKED: the handle belongs to the parent process
 * @MRW_CAUSE_MEMLOCK_SOFT: the soft RLIMIT_MEMLOCK; the hard limit has room
 * @MRW_CAUSE_MEMLOCK_HARD: the hard RLIMIT_MEMLOCK
 * @MRW_CAUSE_MEMLOCK_ZERO: RLIMIT_MEMLOCK is 0
 * @MRW_CAUSE_NO_MEMORY: an allocation failed
 * @MRW_CAUSE_DEVICE_ENTRIES: the device has no room for another region
 * @MRW_CAUSE_RDMA_CGROUP: the RDMA cgroup's limit on objects
 * @MRW_CAUSE_MAP_COUNT: vm.max_map_count
 * @MRW_CAUSE_BUDGET: held regions fill the budget of a partial get
 * @MRW_CAUSE_HOLE: part of the range is not mapped
 * @MRW_CAUSE_READ_ONLY: write access to a read-only mapping
 * @MRW_CAUSE_PROT_NONE: a mapping without any access
 * @MRW_CAUSE_IO_MAPPING: device or I/O memory
 * @MRW_CAUSE_SHARED_FILE: a shared file mapping that cannot be pinned
 * @MRW_CAUSE_NO_MODULE: the device is missing
 * @MRW_CAUSE_NO_PERMISSION: the device may not be opened
 * @MRW_CAUSE_WRONG_ABI: the device is not one that this library can use
 * @MRW_CAUSE_MODULE_LIMIT: a cap of the module's
 * @MRW_CAUSE_DISABLED: an option or variable turned caching off
 * @MRW_CAUSE_MEMLOCK_USER: RLIMIT_MEMLOCK, against all the user's io_uring buffers
 * @MRW_CAUSE_HUGE_PAGES: the pool or the cgroup has no huge page left
 * @MRW_CAUSE_FILE_SPACE: the file system of a mapped file is full
 * @MRW_CAUSE_BAD_PAGE: a page of a good mapping cannot be read
 * @MRW_CAUSE_GPU_MEMORY: memory of a GPU
 */
enum mrw_cause_code {
	MRW_CAUSE_NONE,
	MRW_CAUSE_UNKNOWN,
	MRW_CAUSE_BAD_ARGUMENT,
	MRW_CAUSE_FORKED,
	MRW_CAUSE_MEMLOCK_SOFT,
	MRW_CAUSE_MEMLOCK_HARD,
	MRW_CAUSE_MEMLOCK_ZERO,
	MRW_CAUSE_NO_MEMORY,
	MRW_CAUSE_DEVICE_ENTRIES,
	MRW_CAUSE_RDMA_CGROUP,
	MRW_CAUSE_MAP_COUNT,
	MRW_CAUSE_BUDGET,
	MRW_CAUSE_HOLE,
	MRW_CAUSE_READ_ONLY,
	MRW_CAUSE_PROT_NONE,
	MRW_CAUSE_IO_MAPPING,
	MRW_CAUSE_SHARED_FILE,
	MRW_CAUSE_NO_MODULE,
	MRW_CAUSE_NO_PERMISSION,
	MRW_CAUSE_WRONG_ABI,
	MRW_CAUSE_MODULE_LIMIT,
	MRW_CAUSE_DISABLED,
	MRW_CAUSE_MEMLOCK_USER,
	MRW_CAUSE_HUGE_PAGES,
	MRW_CAUSE_FILE_SPACE,
	MRW_CAUSE_BAD_PAGE,
	MRW_CAUSE_GPU_MEMORY,
};

/* The code is the likeliest cause, and is not proved. */
#define MRW_CAUSE_UNCERTAIN (1U << 0)
/* Only held regions stand in the way: put some and try again. */
#define MRW_CAUSE_RETRY (1U << 1)

#define MRW_CAUSE_TEXT_SIZE 512

/**
 * struct mrw_cause - one failure; numbers that do not apply are 0
 * @size: sizeof(struct mrw_cause)
 * @code: an &enum mrw_cause_code
 * @flags: MRW_CAUSE_UNCERTAIN, MRW_CAUSE_RETRY
 * @error: the positive errno that was explained
 * @reserved: zero
 * @addr: start of the request
 * @len: bytes of the request
 * @fault_addr: start of the part of the request that is at fault
 * @fault_len: bytes of that part
 * @limit: the limit that was hit, in bytes or in objects
 * @hard_limit: the hard RLIMIT_MEMLOCK, for the memlock codes
 * @used: how much of @limit was taken
 * @held_regions: regions that callers held
 * @held_bytes: their bytes
 * @text: one sentence, with the fix
 */
struct mrw_cause {
	size_t size;
	uint32_t code;
	uint32_t flags;
	int32_t error;
	uint32_t reserved;
	uint64_t addr;
	uint64_t len;
	uint64_t fault_addr;
	uint64_t fault_len;
	uint64_t limit;
	uint64_t hard_limit;
	uint64_t used;
	uint64_t held_regions;
	uint64_t held_bytes;
	char text[MRW_CAUSE_TEXT_SIZE];
};

/**
 * mrw_last_cause() - why this thread's last get, create or open failed
 * @cause: receives the cause
 *
 * Like errno, the cause is left alone by calls that succeed.
 *
 * Context: Any thread.
 * Return: 0, or -EINVAL for a short struct.
 */
MRW_API int mrw_last_cause(struct mrw_cause *cause);

/**
 * mrw_cause_name() - a stable name for a code, such as "memlock-soft"
 * @code: an &enum mrw_cause_code
 *
 * Context: Any thread.
 * Return: a static string; "unknown" for a code that the library does not know.
 */
MRW_API const char *mrw_cause_name(unsigned int code);

/* The registration asked to write to the pages. */
#define MRW_EXPLAIN_WRITE (1U << 0)

/**
 * mrw_explain() - find out why somebody else's registration just failed
 * @addr: start of the range
 * @len: bytes
 * @flags: MRW_EXPLAIN_WRITE
 * @error: the errno, of either sign
 * @cause: receives the cause
 *
 * Needs no cache and no module. mrw_verbs_explain() can also ask the device.
 *
 * Context: Any thread of the process that failed.
 * Return: 0; -EINVAL for a short struct; -EOPNOTSUPP for unknown flags.
 */
MRW_API int mrw_explain(const void *addr, size_t len, unsigned int flags, int error,
			struct mrw_cause *cause);

#ifdef __cplusplus
}
#endif

#endif /* MRWATCH_CAUSE_H */
