/* SPDX-License-Identifier: GPL-2.0-only */
/* Threads that repeat a step. A step that fails ends the process with REQUIRE(). */
#ifndef SUPPORT_CROWD_H
#define SUPPORT_CROWD_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#define CROWD_MAX 16

struct crowd {
	void (*step)(void *arg);
	void *arg;
	atomic_bool stop;
	int size;
	pthread_t threads[CROWD_MAX];
};

/* Each thread takes at least one step. */
void crowd_start(struct crowd *crowd, int size, void (*step)(void *arg), void *arg);
void crowd_stop(struct crowd *crowd);
/* One step in each thread. */
void crowd_run(int size, void (*step)(void *arg), void *arg);

#endif /* SUPPORT_CROWD_H */
