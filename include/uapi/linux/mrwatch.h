/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * /dev/mrwatch reports changes to the pages behind ranges of an address space.
 *
 * An open file is one context, bound to the address space that opened it.
 * Every request starts with its own size. A request longer than the module
 * knows is accepted if the excess is zero, so fields can be added.
 *
 * A failed call changes no watch, and each errno has one meaning:
 *
 * EBADF        not the caller's context: another address space's, or not the one named
 * ENOTTY       unknown ioctl
 * EINVAL       short request, zero length, range that wraps, value out of range
 * E2BIG        long request whose excess is not zero
 * EOPNOTSUPP   unknown flag, or a reserved field that is not zero
 * EFAULT       bad pointer, or a range that is unmapped or cannot be pinned
 * EMEDIUMTYPE  mapped memory whose changes the kernel does not all report
 * EBADFD       SETUP repeated, or missing before this call
 * ENOENT       no such watch in this context
 * ESTALE       the watch's pages have changed
 * EAGAIN       no answer now: the range keeps changing, or a fault is needed
 * EINTR        a signal arrived
 * ENOMEM       no kernel memory
 * EFBIG        more than RLIMIT_MEMLOCK could ever let the caller pin
 * ENOSPC       cap on the watches of a context
 * EMLINK       cap on the watches of one page
 * EDQUOT       cap on memory: the frame records of a context, or all that its user holds
 * EUSERS       cap on the contexts of an address space
 */
#ifndef _UAPI_LINUX_MRWATCH_H
#define _UAPI_LINUX_MRWATCH_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define MRWATCH_DEVICE_PATH "/dev/mrwatch"

/* Additions are announced by feature bits and leave this number alone. */
#define MRWATCH_ABI_VERSION 1

/*
 * Each watch owns one 64-bit word in the words area. Any value but these two
 * is a token, and a context never issues a token twice. While the word equals
 * a token, the pages are those that were there when the token was issued.
 * No token is all ones.
 */
#define MRWATCH_WORD_DEAD 0
#define MRWATCH_WORD_SUSPECT 1

/*
 * The low 32 bits of a watch's id are the index of its word. The high bits are a generation, which
 * tells apart the watches that use that word in turn. An id is never 0.
 */
#define MRWATCH_WATCH_SLOT(id) ((__u32)(id))

#define MRWATCH_FEATURE_PINNED (1ULL << 0)
#define MRWATCH_FEATURE_LATE (1ULL << 1)
#define MRWATCH_FEATURE_FOOTPRINT (1ULL << 2)
#define MRWATCH_FEATURE_MAPPING (1ULL << 3)
#define MRWATCH_FEATURE_IDENTITY (1ULL << 4)
#define MRWATCH_FEATURE_TRACED (1ULL << 5)

/**
 * struct mrwatch_query - MRWATCH_IOC_QUERY: version, features and caps
 * @size: sizeof(struct mrwatch_query)
 * @abi_version: out: MRWATCH_ABI_VERSION
 * @features: out: MRWATCH_FEATURE_* bits
 * @max_frame_bytes: out: cap on the frame records of a context
 * @max_watches: out: cap on the watches of a context
 * @max_page_watches: out: cap on an address space's live watches of one page
 * @max_contexts: out: cap on the contexts of an address space
 * @max_ring_events: out: largest ring
 */
struct mrwatch_query {
	__u32 size;
	__u32 abi_version;
	__aligned_u64 features;
	__aligned_u64 max_frame_bytes;
	__u32 max_watches;
	__u32 max_page_watches;
	__u32 max_contexts;
	__u32 max_ring_events;
};

/**
 * struct mrwatch_area - something to mmap() with MAP_SHARED
 * @offset: file offset
 * @length: bytes
 */
struct mrwatch_area {
	__aligned_u64 offset;
	__aligned_u64 length;
};

/**
 * struct mrwatch_setup - MRWATCH_IOC_SETUP: start the context, once
 * @size: sizeof(struct mrwatch_setup)
 * @flags: none yet
 * @ring_events: a power of two, or 0 for the default; out: the ring's capacity
 * @max_watches: a cap below the module's, or 0; out: the cap in force
 * @words: out: read-only array of @max_watches words
 * @ring: out: read-only struct mrwatch_ring
 * @consumer: out: writable struct mrwatch_consumer
 *
 * A child of fork() inherits none of the mappings.
 */
struct mrwatch_setup {
	__u32 size;
	__u32 flags;
	__u32 ring_events;
	__u32 max_watches;
	struct mrwatch_area words;
	struct mrwatch_area ring;
	struct mrwatch_area consumer;
};

/* Fault the pages in and record their frames, so that REVALIDATE can work. */
#define MRWATCH_WATCH_PINNED (1U << 0)
/* With PINNED: the registration will write to the pages. */
#define MRWATCH_WATCH_WRITE (1U << 1)
/*
 * The range is already registered, so a change during the call gives EAGAIN. It cannot be combined
 * with PINNED.
 */
#define MRWATCH_WATCH_LATE (1U << 2)
/*
 * With PINNED: record the changes that reach the watch, for CHECK. The watch stays suspect where
 * another would die, even after REVALIDATE has given ESTALE, and further changes raise further
 * events.
 */
#define MRWATCH_WATCH_TRACED (1U << 3)

/**
 * struct mrwatch_watch - MRWATCH_IOC_WATCH: watch the pages under a range
 * @size: sizeof(struct mrwatch_watch)
 * @flags: MRWATCH_WATCH_* bits
 * @addr: start, of any alignment
 * @length: bytes
 * @cookie: returned in events
 * @id: out: names the watch until UNWATCH, even once it is dead
 * @token: out: the value of its word while the pages stay
 */
struct mrwatch_watch {
	__u32 size;
	__u32 flags;
	__aligned_u64 addr;
	__aligned_u64 length;
	__aligned_u64 cookie;
	__aligned_u64 id;
	__aligned_u64 token;
};

#define MRWATCH_UNWATCH_MAX 256

/**
 * struct mrwatch_unwatch - MRWATCH_IOC_UNWATCH: end watches, all or none
 * @size: sizeof(struct mrwatch_unwatch)
 * @count: 1 to MRWATCH_UNWATCH_MAX
 * @ids: address of @count distinct ids
 *
 * Their words become dead and their slots free. No event is queued.
 */
struct mrwatch_unwatch {
	__u32 size;
	__u32 count;
	__aligned_u64 ids;
};

/*
 * Fault no page in. EAGAIN may then mean that a page is not mapped, and that only a fault could
 * tell whether it has changed.
 */
#define MRWATCH_REVALIDATE_NOFAULT (1U << 0)

/**
 * struct mrwatch_revalidate - MRWATCH_IOC_REVALIDATE: make a suspect watch valid or dead
 * @size: sizeof(struct mrwatch_revalidate)
 * @flags: MRWATCH_REVALIDATE_* bits
 * @id: the watch
 * @token: out: a new token, or the current one if the watch was not suspect
 *
 * ESTALE means that the watch is dead. Success proves that the pages are unchanged only if the word
 * still held WATCH's token after the pages were pinned, and they have been pinned ever since. A
 * frame that nothing pins can be freed, and later be mapped at the same address again.
 */
struct mrwatch_revalidate {
	__u32 size;
	__u32 flags;
	__aligned_u64 id;
	__aligned_u64 token;
};

/**
 * struct mrwatch_footprint - MRWATCH_IOC_FOOTPRINT: watch, and say what a pin will hold
 * @watch: as for WATCH, but its size is sizeof(struct mrwatch_footprint)
 * @context: the number that IDENTIFY must give for this file, or 0 for any
 * @bytes: out: memory that a pin of the range keeps from being freed
 * @before: out: how much of @bytes precedes the range's first page, in the same huge page
 * @after: out: how much follows its last
 *
 * A pin holds the whole of each huge page that it touches. Pages of hugetlbfs come
 * from a pool of their own, and do not count. All is 0 without MRWATCH_WATCH_PINNED.
 */
struct mrwatch_footprint {
	struct mrwatch_watch watch;
	__aligned_u64 context;
	__aligned_u64 bytes;
	__aligned_u64 before;
	__aligned_u64 after;
};

/* A child of fork() does not inherit the mapping. */
#define MRWATCH_MAPPING_DONTFORK (1U << 0)

#define MRWATCH_TRAIT_READ (1ULL << 0)
#define MRWATCH_TRAIT_WRITE (1ULL << 1)
#define MRWATCH_TRAIT_SHARED (1ULL << 2)
#define MRWATCH_TRAIT_FILE (1ULL << 3)
/* Device or I/O memory, which has no pages to pin. */
#define MRWATCH_TRAIT_IO (1ULL << 4)

/**
 * struct mrwatch_mapping - MRWATCH_IOC_MAPPING: describe the first mapping in a range
 * @size: sizeof(struct mrwatch_mapping)
 * @flags: zero; out: MRWATCH_MAPPING_* bits
 * @addr: start; out: that of the part which the mapping covers
 * @length: bytes; out: those of that part
 * @traits: out: MRWATCH_TRAIT_* bits
 * @start: out: of the whole mapping
 * @end: out: likewise
 * @offset: out: of @start in the file, if there is one
 * @inode: out: the file's number
 * @major: out: of the file's device
 * @minor: out: likewise
 *
 * The part is widened to whole pages of the mapping, which may be huge ones.
 * EFAULT means that nothing is mapped in the range.
 */
struct mrwatch_mapping {
	__u32 size;
	__u32 flags;
	__aligned_u64 addr;
	__aligned_u64 length;
	__aligned_u64 traits;
	__aligned_u64 start;
	__aligned_u64 end;
	__aligned_u64 offset;
	__aligned_u64 inode;
	__u32 major;
	__u32 minor;
};

/**
 * struct mrwatch_identity - MRWATCH_IOC_IDENTIFY: tell one context from another
 * @size: sizeof(struct mrwatch_identity)
 * @reserved: zero
 * @context: out: a number that no other context has had since the module was loaded
 *
 * A program may close a library's descriptor, and its number then goes to another file.
 */
struct mrwatch_identity {
	__u32 size;
	__u32 reserved;
	__aligned_u64 context;
};

/* No change was recorded for the page. A watch has room to record only a few. */
#define MRWATCH_CHANGE_UNKNOWN 0
#define MRWATCH_CHANGE_UNMAP 1
/* The mapping stayed, and its pages were discarded or replaced. */
#define MRWATCH_CHANGE_PAGES 2

#define MRWATCH_CHANGE_BY_KERNEL (1U << 0)

/**
 * struct mrwatch_change - a change that reached a traced watch
 * @addr: start of the part of the watch that it covered
 * @length: bytes
 * @time: nanoseconds of CLOCK_MONOTONIC, outside any time namespace
 * @kind: MRWATCH_CHANGE_UNKNOWN, MRWATCH_CHANGE_UNMAP or MRWATCH_CHANGE_PAGES
 * @flags: MRWATCH_CHANGE_BY_KERNEL if a thread of the kernel made it
 * @pid: the process that made it; 0 if that is another user's, is not dumpable, or is outside
 *	the PID namespace
 * @tid: the thread that made it; 0 in the same cases
 * @syscall: the number of the system call that it was in, or -1
 * @reserved: zero
 */
struct mrwatch_change {
	__aligned_u64 addr;
	__aligned_u64 length;
	__aligned_u64 time;
	__u32 kind;
	__u32 flags;
	__s32 pid;
	__s32 tid;
	__s32 syscall;
	__u32 reserved;
};

/**
 * struct mrwatch_check - MRWATCH_IOC_CHECK: find pages of a traced watch that have changed
 * @size: sizeof(struct mrwatch_check)
 * @flags: none yet
 * @id: the watch
 * @addr: start of a part of it; out: of the first stretch of changed pages there
 * @length: bytes; out: those of the stretch, in whole pages, or 0 if there is none
 * @change: out: what most likely changed the first of them
 *
 * The answer holds while the pages stay pinned. A page of a file that may be the
 * recorded one is faulted in. EINVAL if the watch is not traced, or lacks the part.
 */
struct mrwatch_check {
	__u32 size;
	__u32 flags;
	__aligned_u64 id;
	__aligned_u64 addr;
	__aligned_u64 length;
	struct mrwatch_change change;
};

#define MRWATCH_IOC_TYPE 0xBD
#define MRWATCH_IOC_QUERY _IO(MRWATCH_IOC_TYPE, 0x80)
#define MRWATCH_IOC_SETUP _IO(MRWATCH_IOC_TYPE, 0x81)
#define MRWATCH_IOC_WATCH _IO(MRWATCH_IOC_TYPE, 0x82)
#define MRWATCH_IOC_UNWATCH _IO(MRWATCH_IOC_TYPE, 0x83)
#define MRWATCH_IOC_REVALIDATE _IO(MRWATCH_IOC_TYPE, 0x84)
#define MRWATCH_IOC_FOOTPRINT _IO(MRWATCH_IOC_TYPE, 0x85)
#define MRWATCH_IOC_MAPPING _IO(MRWATCH_IOC_TYPE, 0x86)
#define MRWATCH_IOC_IDENTIFY _IO(MRWATCH_IOC_TYPE, 0x87)
#define MRWATCH_IOC_CHECK _IO(MRWATCH_IOC_TYPE, 0x88)

#define MRWATCH_EVENT_DEAD 0
#define MRWATCH_EVENT_SUSPECT 1
/* From read() only, with all other fields zero: rescan the words. */
#define MRWATCH_EVENT_OVERFLOW 2

/**
 * struct mrwatch_event - a watch became suspect or dead
 * @id: the watch
 * @cookie: as given to WATCH
 * @addr: as given to WATCH
 * @length: as given to WATCH
 * @type: MRWATCH_EVENT_*
 * @reserved: zero
 */
struct mrwatch_event {
	__aligned_u64 id;
	__aligned_u64 cookie;
	__aligned_u64 addr;
	__aligned_u64 length;
	__u32 type;
	__u32 reserved;
};

/**
 * struct mrwatch_ring - the events, written by the kernel alone
 * @changes: @head + @lost, stored after both, so that one load tells whether anything is new
 * @head: events ever queued
 * @lost: events ever dropped because the ring was full
 * @reserved: zero
 * @events: event n is at index n modulo the capacity
 *
 * Load the counters with acquire ordering. A word changes before its event is
 * counted, and both happen before the mapping changes.
 */
struct mrwatch_ring {
	__aligned_u64 changes;
	__aligned_u64 head;
	__aligned_u64 lost;
	__aligned_u64 reserved[13];
	struct mrwatch_event events[];
};

/**
 * struct mrwatch_consumer - how far user space has got
 * @tail: events consumed; store it with release ordering
 * @lost_seen: the value of &mrwatch_ring.lost loaded before the last rescan
 *
 * poll() reports POLLIN while either differs from its counter in the ring.
 * read() returns whole events and advances both.
 */
struct mrwatch_consumer {
	__aligned_u64 tail;
	__aligned_u64 lost_seen;
};

#endif /* _UAPI_LINUX_MRWATCH_H */
