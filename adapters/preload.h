/* SPDX-License-Identifier: MIT */
/* What the preloads and the commands that set them up agree on. */
#ifndef ADAPTERS_PRELOAD_H
#define ADAPTERS_PRELOAD_H

#define PRELOAD_FILE "libmrwatch-preload.so.0"
#define AUDIT_FILE "libmrwatch-audit.so.0"

#define PRELOAD_SEPARATORS ": "

/* The exit status when the job cannot be set up. env(1) uses the same. */
#define EXIT_CANNOT_PREPARE 125

/* The command and the preload share this text, so that it is printed only once on a node. */
#define NO_MODULE_LINE "no stack is protected: %s"

#define STRICT_LINE "stopping, as --strict asks, for a key could go stale: %s"

/* "mrwatch run" sets this if it was started by the launcher, which then lacks the preload. */
#define IN_RANK_VARIABLE "MRWATCH_IN_RANK"

/* Without this option, gcc's AddressSanitizer refuses to start if another library is preloaded. */
#define ASAN_OPTION "verify_asan_link_order=0"

#endif /* ADAPTERS_PRELOAD_H */
