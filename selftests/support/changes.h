/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The catalogue of mapping changes, and a way to put any registration cache through one.
 * Each run needs a process of its own, and most need root.
 */
#ifndef SUPPORT_CHANGES_H
#define SUPPORT_CHANGES_H

#include "wire.h"

#define KERNEL(major, minor) ((major) << 8 | (minor))

struct scene;

enum outcome {
	/* The same pages stay at the address. */
	OUTCOME_APPARENT,
	/* The same pages are there in the end, but were unmapped or shared on the way. */
	OUTCOME_REMAPPED,
	/* Another page is under some of the range. */
	OUTCOME_REAL,
	/* No page is under some of the range. */
	OUTCOME_GONE,
};

struct change {
	const char *name;
	int (*set_up)(struct scene *scene);
	/* Makes the change, and fails unless there is evidence that it happened. */
	int (*apply)(struct scene *scene);
	enum outcome outcome;
	/* The first kernel that can do it. */
	int since;
	/* An apparent change that raises an event which cannot be ignored. */
	bool noisy;
	/* Its noise is that of splitting a mapping, for the sake of transparent huge pages. */
	bool splits;
	/* It write-protects private memory, which old kernels then copy at the next write. */
	bool protects;
	/* For kernels on which it ends otherwise: gives the outcome on this one. */
	enum outcome (*exception)(void);
};

/* Each ends with an entry that has no name. */
extern const struct change real_changes[], apparent_changes[];

struct change_client {
	/* Holds a registration of the range until @put. Returns 0 or -errno. */
	int (*get)(void *ctx, void *addr, size_t len, unsigned int access, struct ibv_mr **mr);
	void (*put)(void *ctx);
	/* Optional: runs after the change, and between the steps of one that has several. */
	void (*idle)(void *ctx);
	void *ctx;
};

struct change_result {
	/* The get after the change did not hit. */
	bool lost;
	/* It gave a key that does not reach the pages which the CPU sees. */
	bool stale;
	/* What this machine lacks for the change, or NULL. */
	const char *skip;
};

const struct change *change_find(const char *name);
/* False, with a TAP comment, if the running kernel is too old for it. */
bool change_is_available(const struct change *change);
/* On the running kernel. */
enum outcome change_outcome(const struct change *change);

/*
 * Get, put, change, get, wire check. Returns 0, or -1 with a TAP comment if a step failed or a
 * plain registration made beside the client's contradicts change_outcome().
 */
int change_run(const struct change *change, struct wire *wire, const struct change_client *client,
	       struct change_result *result);

/*
 * For kselftest_harness.h: adds each available change of @table as a variant of @fixture,
 * whose FIXTURE_VARIANT has the one member "const struct change *change". Use it in main().
 */
#define ADD_CHANGE_VARIANTS(fixture, table)                                                 \
	for (const struct change *row = (table); row->name; row++) {                        \
		struct {                                                                    \
			struct __fixture_variant_metadata metadata;                         \
			FIXTURE_VARIANT(fixture) data;                                      \
		} * added;                                                                  \
                                                                                            \
		if (!change_is_available(row))                                              \
			continue;                                                           \
		added = calloc(1, sizeof(*added));                                          \
		added->data.change = row;                                                   \
		added->metadata.name = row->name;                                           \
		added->metadata.data = &added->data;                                        \
		__register_fixture_variant(&_##fixture##_fixture_object, &added->metadata); \
	}

#endif /* SUPPORT_CHANGES_H */
