/* SPDX-License-Identifier: MIT */
/*
 * Support for programs that are built with ThreadSanitizer. It cannot see the atomic operations of
 * a library that was built without it, and would report false races. So in such a program the
 * library tells it about each lock and unlock, and the cache takes its lock on every hit.
 */
#ifndef MRW_TSAN_H
#define MRW_TSAN_H

#include <stdbool.h>

#if defined(__SANITIZE_THREAD__)
#define MRW_TSAN_BUILD
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define MRW_TSAN_BUILD
#endif
#endif

#ifdef MRW_TSAN_BUILD
#define mrw_tsan_sees_only_locks() false
#define mrw_tsan_acquire(lock) ((void)0)
#define mrw_tsan_release(lock) ((void)0)
#else
extern void mrw_tsan_runtime(void) __asm__("__tsan_init")
	__attribute__((weak, visibility("default")));
extern void mrw_tsan_acquire(void *lock) __asm__("__tsan_acquire")
	__attribute__((weak, visibility("default"), cold));
extern void mrw_tsan_release(void *lock) __asm__("__tsan_release")
	__attribute__((weak, visibility("default"), cold));

/* True if the program was built with ThreadSanitizer and this library was not. */
#define mrw_tsan_sees_only_locks() (mrw_tsan_runtime != NULL)
#endif

#endif /* MRW_TSAN_H */
