// SPDX-License-Identifier: MIT
/*
 * mrwatch doctor --verify: tests that a cache on this device never hands out a stale key.
 *
 * A transfer with a stale key completes without an error, so the only way to detect one is to
 * compare bytes. We make each kind of mapping change to a cached buffer, and then move bytes both
 * ways with the key that the cache gives.
 *
 * As a control, the buffer also has a plain registration from before the change. If that one goes
 * stale, we know that the change did replace the pages and that the comparison can detect it.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <mrwatch/verbs.h>

#include "base/cause.h"
#include "base/text.h"
#include "common/loopback.h"
#include "common/util.h"
#include "changes.h"
#include "iwarp.h"
#include "trial.h"

#define PROBE_BYTES 64
#define PROBE_OFFSET LOOPBACK_HEADROOM
#define TIMING_NS 100000000

struct rig {
	struct ibv_pd *pd;
	unsigned int access;
	struct loopback loop;
	int connection; /* from iwarp_connect(), or negative */
	struct mrw_cache *cache;
	struct buffer staging; /* the other end of each transfer */
	struct ibv_mr *staging_mr;
	uint64_t patterns;
	char error[MRW_CAUSE_TEXT_SIZE]; /* why the trial could not go on, or "" */
};

struct outcome {
	/* How many kinds of change were made. */
	unsigned int made;
	unsigned int tested; /* those that hit a cached buffer and made the control stale */
	char *stale; /* the changes after which the cache gave a stale key, or NULL */
};

static bool stop(struct rig *rig, const char *step, int error)
{
	snprintf(rig->error, sizeof(rig->error), "cannot %s (%s)", step, mrw_error_text(error));
	return false;
}

static bool stop_for_last_cause(struct rig *rig)
{
	struct mrw_cause cause = { .size = sizeof(cause) };

	mrw_last_cause(&cause);
	snprintf(rig->error, sizeof(rig->error), "%s", cause.text);
	return false;
}

/*
 * Send a new pattern from @from to @to, and set @stale if other bytes are found there. Returns
 * false if the transfer itself failed.
 */
static bool send_pattern(struct rig *rig, char *from, uint32_t from_key, char *to, uint32_t to_key,
			 bool *stale)
{
	int err;

	snprintf(from, PROBE_BYTES, "%0*" PRIu64, PROBE_BYTES - 1, ++rig->patterns);
	err = loopback_send(&rig->loop, from, from_key, to, to_key, PROBE_BYTES);
	if (err)
		return stop(rig, "move bytes through a loopback queue pair", err);
	*stale |= memcmp(from, to, PROBE_BYTES) != 0;
	return true;
}

static bool check_key(struct rig *rig, const struct buffer *buffer, uint32_t key, bool *stale)
{
	char *staging = rig->staging.addr + PROBE_OFFSET;
	uint32_t staging_key = rig->staging_mr->lkey;

	for (size_t at = PROBE_OFFSET; at < buffer->len; at += getpagesize())
		if (!send_pattern(rig, buffer->addr + at, key, staging, staging_key, stale) ||
		    !send_pattern(rig, staging, staging_key, buffer->addr + at, key, stale))
			return false;
	return true;
}

static bool check_cached_key(struct rig *rig, const struct buffer *buffer, bool *stale)
{
	struct mrw_region *region;
	bool done;

	if (mrw_get(rig->cache, buffer->addr, buffer->len, rig->access, &region))
		return stop_for_last_cause(rig);
	done = check_key(rig, buffer, mrw_verbs_mr(region)->lkey, stale);
	mrw_put(region);
	return done;
}

static bool get_and_put(struct rig *rig, const struct buffer *buffer)
{
	struct mrw_region *region;

	if (mrw_get(rig->cache, buffer->addr, buffer->len, rig->access, &region))
		return stop_for_last_cause(rig);
	mrw_put(region);
	return true;
}

static uint64_t registrations(struct rig *rig)
{
	struct mrw_cache_stats stats = { .size = sizeof(stats) };

	mrw_cache_get_stats(rig->cache, &stats);
	return stats.registrations;
}

static void note_stale(struct outcome *outcome, const char *name)
{
	char *before = outcome->stale;

	outcome->stale = plain_text("%s%s%s", before ?: "", before ? ", " : "", name);
	free(before);
}

static bool try_change(struct rig *rig, const struct change *change, const struct buffer *buffer,
		       const struct ibv_mr *control, struct outcome *outcome)
{
	bool cached, stale = false, control_is_stale = false;
	uint64_t before;

	if (!get_and_put(rig, buffer))
		return false;
	before = registrations(rig);
	if (!check_cached_key(rig, buffer, &stale))
		return false;
	cached = registrations(rig) == before;

	if (!change->make(buffer))
		return stop(rig, "change a mapping", errno);
	if (!check_cached_key(rig, buffer, &stale) ||
	    !check_key(rig, buffer, control->lkey, &control_is_stale))
		return false;
	outcome->made++;
	outcome->tested += cached && control_is_stale;
	if (stale)
		note_stale(outcome, change->name);
	return true;
}

static bool try_on_new_buffer(struct rig *rig, const struct change *change, struct outcome *outcome)
{
	struct ibv_mr *control;
	struct buffer buffer;
	bool done;

	if (!buffer_map(&buffer, change->shared))
		return stop(rig, "map a buffer", errno);
	control = ibv_reg_mr(rig->pd, buffer.addr, buffer.len, rig->access);
	if (control) {
		done = try_change(rig, change, &buffer, control, outcome);
		ibv_dereg_mr(control);
	} else {
		done = stop(rig, "register a buffer", errno);
	}
	/*
	 * Empty the cache. A stale region left in it would make the next kind of change fail too.
	 */
	mrw_cache_flush(rig->cache);
	buffer_unmap(&buffer);
	return done;
}

static bool miss(struct rig *rig, const struct buffer *buffer)
{
	mrw_cache_invalidate(rig->cache, buffer->addr, buffer->len);
	return get_and_put(rig, buffer);
}

static bool register_uncached(struct rig *rig, const struct buffer *buffer)
{
	struct ibv_mr *mr = ibv_reg_mr(rig->pd, buffer->addr, buffer->len, rig->access);

	if (!mr)
		return stop(rig, "register a buffer", errno);
	ibv_dereg_mr(mr);
	return true;
}

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

/*
 * Returns the mean time of @step in nanoseconds, or 0 if it fails. The clock is read between
 * batches that double in size, so reading it adds almost nothing.
 */
static uint64_t time_of(struct rig *rig, const struct buffer *buffer,
			bool (*step)(struct rig *, const struct buffer *))
{
	uint64_t start, elapsed = 0, steps = 0;

	if (!step(rig, buffer))
		return 0;
	start = now_ns();
	while (elapsed < TIMING_NS) {
		for (uint64_t end = 2 * steps + 1; steps < end; steps++)
			if (!step(rig, buffer))
				return 0;
		elapsed = now_ns() - start;
	}
	return (elapsed + steps / 2) / steps;
}

static bool report_costs(struct rig *rig, struct report *report, const char *name)
{
	uint64_t hit_ns, miss_ns, uncached_ns;
	struct buffer buffer;

	if (!buffer_map(&buffer, false))
		return stop(rig, "map a buffer", errno);
	uncached_ns = time_of(rig, &buffer, register_uncached);
	miss_ns = time_of(rig, &buffer, miss);
	hit_ns = time_of(rig, &buffer, get_and_put);
	buffer_unmap(&buffer);
	if (*rig->error)
		return false;
	report_add(report, STATUS_OK, "cost", "measured",
		   "%s, for %s: a hit takes %" PRIu64 " ns, a miss %.1f us, and no cache %.1f us",
		   name, mrw_size_text(buffer.len), hit_ns, (double)miss_ns / 1e3,
		   (double)uncached_ns / 1e3);
	report_string(report, "device", name);
	report_number(report, "bytes", buffer.len);
	report_number(report, "hit_ns", hit_ns);
	report_number(report, "miss_ns", miss_ns);
	report_number(report, "uncached_ns", uncached_ns);
	return true;
}

static int connect_loopback(struct rig *rig)
{
	if (rig->pd->context->device->transport_type != IBV_TRANSPORT_IWARP)
		return loopback_connect(&rig->loop);
	rig->connection = iwarp_connect(&rig->loop);
	return rig->connection < 0 ? rig->connection : 0;
}

static bool rig_open(struct rig *rig)
{
	struct mrw_cache_opts opts = { .size = sizeof(opts), .flags = MRW_CACHE_STRICT };
	int err = loopback_create(&rig->loop, rig->pd) ?: connect_loopback(rig);
	struct buffer staging;

	if (err)
		return stop(rig, "connect a loopback queue pair", err);
	if (!buffer_map(&staging, true))
		return stop(rig, "map a buffer", errno);
	rig->staging = staging;
	rig->staging_mr = ibv_reg_mr(rig->pd, staging.addr, getpagesize(), IBV_ACCESS_LOCAL_WRITE);
	if (!rig->staging_mr)
		return stop(rig, "register a buffer", errno);
	return !mrw_verbs_cache_create(rig->pd, &opts, &rig->cache) || stop_for_last_cause(rig);
}

static void rig_close(struct rig *rig)
{
	if (rig->connection >= 0)
		close(rig->connection);
	loopback_close(&rig->loop);
	if (rig->cache)
		mrw_cache_destroy(rig->cache);
	if (rig->staging_mr)
		ibv_dereg_mr(rig->staging_mr);
	if (rig->staging.addr)
		buffer_unmap(&rig->staging);
}

/* What a bug report needs, besides the kernel that doctor's first line names. */
static char *describe_platform(const struct doctor *doctor, struct ibv_context *context)
{
	struct ibv_device_attr attr = { 0 };

	ibv_query_device(context, &attr);
	return plain_text("%s (device %04x:%04x, firmware %.64s; %s, pages of %s; mrwatch %s)",
			  ibv_get_device_name(context->device), attr.vendor_id, attr.vendor_part_id,
			  *attr.fw_ver ? attr.fw_ver : "unknown", doctor->node.machine,
			  mrw_size_text(getpagesize()), MRW_VERSION_STRING);
}

static void report_verdict_of(struct doctor *doctor, const struct rig *rig,
			      const struct outcome *outcome)
{
	char *platform = describe_platform(doctor, rig->pd->context);
	struct report *report = &doctor->report;

	if (outcome->stale) {
		report_add(report, STATUS_FAIL, "verify", "stale", "%s: a STALE key after %s",
			   platform, outcome->stale);
		report_fix(report, "Unload the module, so that nothing relies on it, and report "
				   "this with the whole output.");
	} else if (*rig->error) {
		report_add(report, STATUS_FAIL, "verify", "unfinished", "%s: %s", platform,
			   rig->error);
	} else if (!outcome->tested) {
		report_add(
			report, STATUS_FAIL, "verify", "inconclusive",
			"%s: no change replaced the pages of a cached buffer, so nothing is proved",
			platform);
		report_fix(report, "Unset any MRWATCH_ variable that limits the cache.");
	} else {
		report_add(report, STATUS_OK, "verify", "coherent",
			   "%s: no stale key after %u kinds of change, of which %u made a plain "
			   "registration stale",
			   platform, outcome->made, outcome->tested);
	}
	report_string(report, "device", ibv_get_device_name(rig->pd->context->device));
	report_number(report, "changes", outcome->made);
	report_number(report, "tested", outcome->tested);
	free(platform);
}

void verify_device(struct doctor *doctor, struct ibv_pd *pd, unsigned int access)
{
	const char *name = ibv_get_device_name(pd->context->device);
	struct rig rig = { .pd = pd, .access = access, .connection = -1 };
	struct outcome outcome = { 0 };
	bool going = rig_open(&rig);

	for (const struct change *change = changes; going && change->name; change++)
		going = try_on_new_buffer(&rig, change, &outcome);
	report_verdict_of(doctor, &rig, &outcome);
	if (going && outcome.tested && !outcome.stale && !report_costs(&rig, &doctor->report, name))
		report_add(&doctor->report, STATUS_FAIL, "cost", "unfinished", "%s: %s", name,
			   rig.error);
	free(outcome.stale);
	rig_close(&rig);
}
