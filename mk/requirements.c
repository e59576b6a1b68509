// SPDX-License-Identifier: MIT
/* Compiled once for each line of requirements.mk, and never linked. */
#if defined(PROBE_COMPILER)
#if !defined(__clang__) && __GNUC__ < 8
#error
#endif
#elif defined(PROBE_LIBC)
#include <features.h>
#if defined(__GLIBC__) && __GLIBC__ == 2 && __GLIBC_MINOR__ < 28
#error
#endif
#elif defined(PROBE_VERBS)
#include <infiniband/verbs.h>
/* The headers have no version number. This is the newest name that we need. */
int newest = IBV_ACCESS_RELAXED_ORDERING;
#elif defined(PROBE_FORK_STATUS)
#include <infiniband/verbs.h>
int status = IBV_FORK_UNNEEDED;
#elif defined(PROBE_URING)
#include <liburing.h>
int (*sparse)(struct io_uring *, unsigned int) = io_uring_register_buffers_sparse;
#elif defined(PROBE_URCU)
#include <urcu/list.h>
#endif

int not_empty;
