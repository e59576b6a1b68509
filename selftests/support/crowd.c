// SPDX-License-Identifier: GPL-2.0-only
#include "check.h"
#include "crowd.h"

static void *repeat(void *arg)
{
	struct crowd *crowd = arg;

	do
		crowd->step(crowd->arg);
	while (!crowd->stop);
	return NULL;
}

static void launch(struct crowd *crowd)
{
	REQUIRE(crowd->size <= CROWD_MAX);
	for (int i = 0; i < crowd->size; i++)
		REQUIRE(!pthread_create(&crowd->threads[i], NULL, repeat, crowd));
}

void crowd_start(struct crowd *crowd, int size, void (*step)(void *arg), void *arg)
{
	*crowd = (struct crowd){ .step = step, .arg = arg, .size = size };
	launch(crowd);
}

void crowd_stop(struct crowd *crowd)
{
	crowd->stop = true;
	for (int i = 0; i < crowd->size; i++)
		REQUIRE(!pthread_join(crowd->threads[i], NULL));
}

void crowd_run(int size, void (*step)(void *arg), void *arg)
{
	struct crowd crowd = { .step = step, .arg = arg, .size = size, .stop = true };

	launch(&crowd);
	crowd_stop(&crowd);
}
