/* SPDX-License-Identifier: MIT */
/* What the preloads and the commands that set them up agree on. */
#ifndef ADAPTERS_PRELOAD_H
#define ADAPTERS_PRELOAD_H

#define PRELOAD_FILE "libmrwatch-preload.so.0"
#define AUDIT_FILE "libmrwatch-audit.so.0"

#define PRELOAD_SEPARATORS ": "

/* As env(1) has it. */
#define EXIT_CANNOT_PREPARE 125

/* Whichever of the two says this first on a node, the other stays silent. */
#define NO_MODULE_LINE "no stack is protected: %s"

#define STRICT_LINE "stopping, as --strict asks, for a key could go stale: %s"

/* "mrwatch run" sets this if it was started by the launcher, which then lacks the preload. */
#define IN_RANK_VARIABLE "MRWATCH_IN_RANK"

/* gcc's AddressSanitizer refuses to start behind a preload, lest that replace malloc(). */
#define ASAN_OPTION "verify_asan_link_order=0"

#endif /* ADAPTERS_PRELOAD_H */
