/* SPDX-License-Identifier: MIT */
/* Branch hints, and short names for atomic operations on plain fields. */
#ifndef MRW_COMPILER_H
#define MRW_COMPILER_H

#include <stdint.h>

#include "base/tsan.h"

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)

#define load_relaxed(p) __atomic_load_n(p, __ATOMIC_RELAXED)
#define load_acquire(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define store_relaxed(p, v) __atomic_store_n(p, v, __ATOMIC_RELAXED)
#define store_release(p, v) __atomic_store_n(p, v, __ATOMIC_RELEASE)
#define add_relaxed(p, v) __atomic_add_fetch(p, v, __ATOMIC_RELAXED)
#define sub_relaxed(p, v) __atomic_sub_fetch(p, v, __ATOMIC_RELAXED)

/*
 * Compares the word at @p, loaded as by load_acquire(), with @v. Compilers never fold an atomic
 * load into a compare instruction, and the separate loads would make a hit a tenth longer on
 * x86-64. So there it is done in assembly, except under sanitizers, which need to see the load.
 */
#if defined(__x86_64__) && defined(__LP64__) && defined(__GCC_ASM_FLAG_OUTPUTS__) && \
	!defined(MRW_TSAN_BUILD) && !defined(__SANITIZE_ADDRESS__)
#define compare_acquire(p, v, operator, condition)                \
	({                                                        \
		_Bool holds;                                      \
		__asm__ volatile("cmpq %2, %1"                    \
				 : "=@cc" condition(holds)        \
				 : "m"(*(p)), "er"((uint64_t)(v)) \
				 : "memory");                     \
		holds;                                            \
	})
#else
#define compare_acquire(p, v, operator, condition) (load_acquire(p) operator(v))
#endif

#define is_equal_acquire(p, v) compare_acquire(p, v, ==, "e")
#define is_above_acquire(p, v) compare_acquire(p, v, >, "a")
#define is_below_acquire(p, v) compare_acquire(p, v, <, "b")

/* On failure *expected receives the value that was found. */
#define compare_swap(p, expected, v) \
	__atomic_compare_exchange_n(p, expected, v, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)

#define compiler_barrier() __atomic_signal_fence(__ATOMIC_SEQ_CST)

#define MRW_EXPORTED_DATA __attribute__((visibility("default")))

#define MRW_CACHE_LINE 64

#endif /* MRW_COMPILER_H */
