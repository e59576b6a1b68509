/* SPDX-License-Identifier: MIT */
/* Working out which locked-memory limit pam_limits would give a user at a login. */
#ifndef TOOLS_LIMITS_CONF_H
#define TOOLS_LIMITS_CONF_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

/* How specific a line's first field is. A line overrides earlier ones of the same or lower rank. */
enum domain_rank {
	RANK_NONE,
	RANK_WILDCARD,
	RANK_GROUP,
	RANK_USER
};

struct configured_limit {
	enum domain_rank rank; /* RANK_NONE if no line sets it */
	uint64_t bytes;
	char *place; /* FILE:LINE */
	time_t changed;
};

/* A line that does not do what its writer meant. */
struct conf_problem {
	char *place;
	char *text;
};

struct limits_conf {
	char *user;
	struct configured_limit soft;
	struct configured_limit hard;
	char *waiver; /* the place of a 'NAME -' line, which exempts the user from all others */
	struct conf_problem *problems;
	size_t problem_count;
};

/* Read @only, or the system's files if it is NULL. Fails only if @only cannot be read. */
int limits_conf_read(struct limits_conf *conf, const char *only, uid_t uid);
void limits_conf_free(struct limits_conf *conf);

#endif /* TOOLS_LIMITS_CONF_H */
