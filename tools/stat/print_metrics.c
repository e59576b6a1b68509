// SPDX-License-Identifier: MIT
/*
 * Prints a sample for "mrwatch stat --prometheus".
 *
 * Label values come from fixed lists, so no user can add a series. Every series is printed even
 * while it is zero, because Prometheus's increase() misses the first step of a series that first
 * appears above zero.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <mrwatch/cause.h>

#include "sample.h"

/* A stack that has no hit after this many registrations counts as never hitting. */
#define REGISTRATIONS_TO_WARM_UP 1000

static void describe(const char *name, const char *type, const char *help)
{
	printf("# HELP mrwatch_%s %s\n# TYPE mrwatch_%s %s\n", name, help, name, type);
}

static void print_gauge(const char *name, uint64_t value, const char *help)
{
	describe(name, "gauge", help);
	printf("mrwatch_%s %" PRIu64 "\n", name, value);
}

static void print_by_device(const struct sample *sample, const char *name, size_t offset,
			    const char *help)
{
	static const char *const devices[] = { "mrwatch", "kdreg2" };

	describe(name, "gauge", help);
	for (size_t device = 0; device < sizeof(devices) / sizeof(devices[0]); device++) {
		uint64_t sum = 0;

		for (size_t i = 0; i < sample->row_count; i++) {
			const struct usage *usage = &sample->rows[i].usage;

			if (!strcmp(usage->device, devices[device]))
				sum += *(const uint64_t *)((const char *)usage + offset);
		}
		printf("mrwatch_%s{device=\"%s\"} %" PRIu64 "\n", name, devices[device], sum);
	}
}

static void print_of_stack(const char *name, enum mrw_stack_id id, uint64_t value)
{
	printf("mrwatch_%s{stack=\"%s\"} %" PRIu64 "\n", name, mrw_stack_name(id), value);
}

static void print_by_stack(const struct sample *sample, const char *name, const char *type,
			   size_t offset, const char *help)
{
	describe(name, type, help);
	for (int id = 0; id < MRW_STACKS; id++)
		print_of_stack(name, id,
			       *(const uint64_t *)((const char *)&sample->totals[id] + offset));
}

#define DEVICE_GAUGE(name, member, help) \
	print_by_device(sample, name, offsetof(struct usage, member), help)
#define STACK_GAUGE(name, member, help) \
	print_by_stack(sample, name, "gauge", offsetof(struct total, member), help)
#define STACK_COUNTER(name, member, help) \
	print_by_stack(sample, name, "counter", offsetof(struct total, counters.member), help)

static void print_failures(const struct sample *sample)
{
	const char *name = "registration_failures_total";

	describe(name, "counter", "Registrations and queues that failed, by cause.");
	for (int id = 0; id < MRW_STACKS; id++)
		for (unsigned int cause = 0; cause < MRW_FIGURES_CAUSES; cause++)
			if (cause_is_counted(cause))
				printf("mrwatch_%s{stack=\"%s\",cause=\"%s\"} %" PRIu64 "\n", name,
				       mrw_stack_name(id), mrw_cause_name(cause),
				       sample->totals[id].counters.failures[cause]);
}

static bool keeps_stock_hooks(const struct mrw_stack_figures *stack)
{
	return stack->state.hooks == MRW_HOOKS_STOCK;
}

static bool is_unprotected(const struct mrw_stack_figures *stack)
{
	return mrw_stack_is_of_note(stack) && mrw_why_unprotected(stack);
}

static bool never_hits(const struct mrw_stack_figures *stack)
{
	return stack->state.counts_hits && !stack->counters.hits &&
	       stack->counters.registrations >= REGISTRATIONS_TO_WARM_UP;
}

static void print_running(const struct records *records, const char *name,
			  bool (*counts)(const struct mrw_stack_figures *), const char *help)
{
	describe(name, "gauge", help);
	for (int id = 0; id < MRW_STACKS; id++) {
		uint64_t count = 0;

		for (size_t i = 0; i < records->count; i++)
			count += records->list[i].fate == RUNNING &&
				 counts(&records->list[i].figures.stacks[id]);
		print_of_stack(name, id, count);
	}
}

void print_sample_metrics(const struct sample *sample)
{
	const struct records *records = &sample->records;

	print_gauge("module_loaded", sample->module_is_loaded, "Whether the module is loaded.");
	print_gauge("hidden_files", records->hidden_files,
		    "Users whose figures this user may not read.");
	print_gauge("ignored_files", records->ignored_files, "Malformed files of figures.");

	DEVICE_GAUGE("contexts", contexts, "Open caches and monitors.");
	DEVICE_GAUGE("watches", values[WATCHES], "Watches held.");
	DEVICE_GAUGE("watched_bytes", values[WATCHED_BYTES], "Memory under live watches.");

	STACK_GAUGE("processes", processes, "Running processes that use the stack.");
	print_running(records, "processes_unprotected", is_unprotected,
		      "Running processes in which the stack is not protected.");
	print_running(records, "processes_with_stock_hooks", keeps_stock_hooks,
		      "Running processes in which mrwatch does not tell the stack of changes.");
	print_running(records, "processes_without_hits", never_hits,
		      "Running processes in which the stack keeps registering and has never hit.");
	STACK_GAUGE("pinned_bytes", pinned, "Memory that the stack pins in running processes.");

	STACK_COUNTER("registrations_total", registrations, "Registrations that succeeded.");
	print_failures(sample);
	STACK_COUNTER("hits_total", hits, "Cache hits, where the stack lets them be counted.");
	STACK_COUNTER("invalidations_total", invalidated, "Registrations that went stale.");
	STACK_COUNTER("rescues_total", rescues,
		      "Stale registrations that the stack's hooks missed.");
	STACK_COUNTER("lost_while_held_total", lost_while_held,
		      "Registrations that lost their pages while held.");
	STACK_COUNTER("unwatched_total", unwatched, "Registrations that could not be watched.");
}
