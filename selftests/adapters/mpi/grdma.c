// SPDX-License-Identifier: GPL-2.0-only
/*
 * Probes grdma as a transport of Open MPI's would use it, with libibverbs behind it.
 *
 * Usage: grdma LIBOPEN-PAL SCENARIO...
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/process.h"
#include "support/registrations.h"
#include "support/wire.h"
#include "grdma_layouts.h"
#include "probe.h"

#define BYTES (2 * PAGE)
#define ANY_ACCESS 0xf

typedef struct module *create_fn(const char *name, void *user_data, struct resources *resources);

static void *opal;
static struct module *module;
static struct wire wire;
static size_t base_size;
static void *shared_buffer;

static void *symbol(const char *name)
{
	void *found = dlsym(opal, name);

	if (!found)
		errx(2, "%s", dlerror());
	return found;
}

static struct ibv_mr **mr_of(struct opal_registration *reg)
{
	return (struct ibv_mr **)((char *)reg + base_size);
}

static int register_mem(void *reg_data, void *base, size_t size, struct opal_registration *reg)
{
	*mr_of(reg) = ibv_reg_mr(reg_data, base, size, WIRE_ACCESS);
	return *mr_of(reg) ? 0 : -1;
}

static int deregister_mem(void *reg_data, struct opal_registration *reg)
{
	need(reg_data == wire.pd);
	return ibv_dereg_mr(*mr_of(reg));
}

static void create(void)
{
	create_fn *create_module = symbol("mca_rcache_base_module_create");
	struct resources resources = {
		.cache_name = "probe",
		.reg_data = wire.pd,
		.sizeof_reg = base_size + sizeof(struct ibv_mr *),
		.register_mem = register_mem,
		.deregister_mem = deregister_mem,
	};

	module = create_module("grdma", NULL, &resources);
	need(module);
}

static void destroy(void)
{
	int (*destroy_module)(struct module *) = symbol("mca_rcache_base_module_destroy");

	need(!destroy_module(module));
	print_result("leaked", registrations() - deregistrations() - 1);
}

static struct opal_registration *get(void *addr)
{
	struct opal_registration *reg;

	need(!module->get(module, addr, BYTES, 0, ANY_ACCESS, &reg));
	return reg;
}

static long use(void *addr, int times)
{
	long before = registrations();

	while (times--)
		module->put(module, get(addr));
	return registrations() - before;
}

static bool is_stale(void *addr)
{
	struct opal_registration *reg = get(addr);
	int result = wire_check(&wire, *mr_of(reg), addr, BYTES);

	need(result >= 0);
	module->put(module, reg);
	return result;
}

static void changes(void)
{
	char *buffer = new_buffer(BYTES);
	long stale = 0;

	for (int round = 0; round < REPEATS; round++) {
		size_t skipped = round % 3 == 2 ? PAGE : 0;

		replace_pages(buffer + skipped, BYTES - skipped, round);
		stale += is_stale(buffer);
	}
	print_result("stale", stale);
}

/* MPI forbids this, and Open MPI's own hooks end the job. */
static void busy(void)
{
	void *buffer = new_buffer(BYTES);
	struct opal_registration *held = get(buffer);

	replace_pages(buffer, BYTES, 0);
	print_result("stale", is_stale(buffer));
	module->put(module, held);
}

/* This makes the watch suspect, though no page moves. Through libc, the hooks would drop it. */
static void apparent(void)
{
	void *buffer = new_buffer(BYTES);

	use(buffer, 1);
	need(!syscall(SYS_madvise, buffer, BYTES, MADV_FREE));
	fill_fresh(buffer, BYTES);
	print_result("registrations", use(buffer, 1));
	print_result("stale", is_stale(buffer));
}

static void steady(void)
{
	print_result("registrations", use(new_buffer(BYTES), REPEATS));
}

/* A look-up of any other buffer drops a changed one, and grdma releases it at the next. */
static void release(void)
{
	void *buffer = new_buffer(BYTES);
	long before;

	use(shared_buffer, 1);
	use(buffer, 1);
	before = deregistrations();
	replace_pages(buffer, BYTES, 0);
	use(shared_buffer, 2);
	print_result("deregistrations", deregistrations() - before);
}

static void hit_shared_buffer(void)
{
	use(shared_buffer, REPEATS);
}

static void hit(void)
{
	print_result("system_calls", count_system_calls(hit_shared_buffer));
}

static void unwatchable(void)
{
	refuse_watches = true;
	steady();
	changes();
	refuse_watches = false;
}

static long use_often(void *addr)
{
	return use(addr, REPEATS);
}

static void child(void)
{
	run_child_scenario(use_often, BYTES);
}

static void device(void)
{
	print_result("registrations", use_often(new_device_buffer(BYTES)));
}

static void neighbours(void)
{
	char *buffer = new_buffer(4 << 20) + (1 << 20);

	use(buffer, 1);
	disturb_neighbours(buffer, BYTES);
	print_result("registrations", use(buffer, 1));
}

static void count(void)
{
	print_result("patched", patched_libc_bytes());
}

static void start_opal(const char *library)
{
	int (*init)(int *argc, char ***argv);
	int (*open_framework)(void *framework, int flags);
	const struct object_class *reg_class;

	opal = dlopen(library, RTLD_NOW | RTLD_GLOBAL);
	if (!opal)
		errx(2, "%s", dlerror());
	init = symbol("opal_init");
	open_framework = symbol("mca_base_framework_open");
	reg_class = symbol("mca_rcache_base_registration_t_class");
	base_size = reg_class->size;
	need(!init(NULL, NULL));
	need(!open_framework(symbol("opal_rcache_base_framework"), 0));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "create", create },
		{ "destroy", destroy },
		{ "changes", changes },
		{ "steady", steady },
		{ "release", release },
		{ "hit", hit },
		{ "unwatchable", unwatchable },
		{ "busy", busy },
		{ "apparent", apparent },
		{ "child", child },
		{ "device", device },
		{ "neighbours", neighbours },
		{ "count", count },
		{ NULL, NULL },
	};

	need(argc > 1);
	start_opal(argv[1]);
	need(!wire_open(&wire, NULL));
	shared_buffer = new_buffer(BYTES);
	return run_scenarios(scenarios, argv + 2);
}
