// SPDX-License-Identifier: GPL-2.0-only
#include <sys/uio.h>

#include "kernel.h"
#include "registrations.h"
#include "scene.h"

static bool kernel_reaches(int version)
{
	return kernel_at_least(version >> 8, version & 0xff);
}

const struct change *change_find(const char *name)
{
	const struct change *tables[] = { real_changes, apparent_changes };

	for (int i = 0; i < 2; i++)
		for (const struct change *change = tables[i]; change->name; change++)
			if (!strcmp(change->name, name))
				return change;
	return NULL;
}

bool change_is_available(const struct change *change)
{
	if (kernel_reaches(change->since))
		return true;
	printf("# %s needs Linux %d.%d\n", change->name, change->since >> 8, change->since & 0xff);
	return false;
}

enum outcome change_outcome(const struct change *change)
{
	if (change->protects && write_copies_held_pages())
		return OUTCOME_REAL;
	return change->exception ? change->exception() : change->outcome;
}

static int check_key(struct scene *scene, struct wire *wire, const struct ibv_mr *mr)
{
	if (scene->access & IBV_ACCESS_LOCAL_WRITE)
		return wire_check(wire, mr, scene->addr, scene->len);
	return wire_check_out(wire, mr, scene->addr, scene->len);
}

static bool is_readable(const struct scene *scene)
{
	struct iovec to = { malloc(scene->len), scene->len }, from = { scene->addr, scene->len };
	ssize_t got = process_vm_readv(getpid(), &to, 1, &from, 1, 0);

	free(to.iov_base);
	return got == (ssize_t)scene->len;
}

/* The witness comes second, so that the client is the first to touch the memory. */
static int fill_cache(struct scene *scene, struct wire *wire, struct ibv_mr **witness)
{
	const struct change_client *client = scene->client;
	unsigned long before;
	struct ibv_mr *mr;
	int err, verdict;

	err = client->get(client->ctx, scene->addr, scene->len, scene->access, &mr);
	if (err) {
		*witness = ibv_reg_mr(wire->pd, scene->addr, scene->len, scene->access);
		NEED(scene, *witness, "a kernel that registers such memory");
	}
	CHECK(!err);
	verdict = check_key(scene, wire, mr);
	client->put(client->ctx);
	CHECK(!verdict);

	*witness = ibv_reg_mr(wire->pd, scene->addr, scene->len, scene->access);
	CHECK(*witness);

	before = registrations();
	CHECK(!client->get(client->ctx, scene->addr, scene->len, scene->access, &mr));
	client->put(client->ctx);
	CHECK(registrations() == before);
	return 0;
}

/* Nothing may touch the range before the get: a fault could hide a missed change. */
static int judge(struct scene *scene, enum outcome outcome, struct wire *wire,
		 const struct ibv_mr *witness, struct change_result *result)
{
	const struct change_client *client = scene->client;
	unsigned long before = registrations();
	struct ibv_mr *mr;
	int err, verdict;

	err = client->get(client->ctx, scene->addr, scene->len, scene->access, &mr);
	result->lost = err || registrations() != before;
	if (outcome == OUTCOME_GONE) {
		result->stale = !err;
		if (!err)
			client->put(client->ctx);
		CHECK(!err || err == -EFAULT);
		CHECK(!is_readable(scene));
		return 0;
	}
	CHECK(!err);
	verdict = check_key(scene, wire, mr);
	client->put(client->ctx);
	CHECK(verdict >= 0);
	result->stale = verdict;

	verdict = check_key(scene, wire, witness);
	CHECK(outcome == OUTCOME_REAL ? verdict > 0 : verdict == 0);
	return 0;
}

int change_run(const struct change *change, struct wire *wire, const struct change_client *client,
	       struct change_result *result)
{
	struct ibv_mr *witness = NULL;
	struct scene scene;
	int err;

	*result = (struct change_result){};
	err = scene_begin(&scene, client) ?: change->set_up(&scene);
	if (!err)
		err = fill_cache(&scene, wire, &witness) ?: change->apply(&scene);
	if (!err) {
		scene_idle(&scene);
		err = judge(&scene, change_outcome(change), wire, witness, result);
	}
	if (witness)
		ibv_dereg_mr(witness);
	scene_end(&scene);
	result->skip = scene.skip;
	return scene.skip ? 0 : err;
}
