// SPDX-License-Identifier: MIT
/* Writes the file of JSON that "mrwatch audit --json" keeps for each process. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "audit/finding.h"
#include "base/cause.h"
#include "base/job.h"
#include "base/log.h"
#include "base/text.h"
#include "json/json.h"

/* Addresses are written as strings, because many JSON parsers round large 64-bit numbers. */
static void write_address(const char *key, uint64_t addr)
{
	char text[24];

	snprintf(text, sizeof(text), "%#" PRIx64, addr);
	json_string(key, text);
}

static void write_range(uint64_t addr, uint64_t len)
{
	write_address("address", addr);
	json_number("bytes", len);
}

static void write_site(const struct site *site, const struct frames *frames)
{
	json_number("thread", site->thread);
	json_number("monotonic_us", site->time / 1000);
	json_open("stack", '[');
	for (const struct frame *frame = frames->frame; frame < frames->frame + frames->count;
	     frame++) {
		json_open(NULL, '{');
		json_string("function", frame->function);
		json_string("source", frame->source);
		json_number("line", frame->line);
		json_string("file", frame->file);
		write_address("offset", frame->offset);
		json_close('}');
	}
	json_close(']');
}

static void write_change(const struct mrwatch_change *change)
{
	if (!change_kind_name(change)) {
		json_string("change", NULL);
		return;
	}
	json_open("change", '{');
	json_string("kind", change_kind_name(change));
	write_range(change->addr, change->length);
	json_string("call", change_call_name(change));
	json_bool("by_kernel", change->flags & MRWATCH_CHANGE_BY_KERNEL);
	json_number("pid", change->pid);
	json_number("thread", change->tid);
	json_number("monotonic_us", change->time / 1000);
	json_close('}');
}

static void write_place(const struct place *place)
{
	const struct finding *finding = &place->first;

	json_open(NULL, '{');
	json_number("lkey", finding->origin.lkey);
	json_string("device", finding->origin.device);
	json_number("uses", place->uses);
	write_range(finding->changed.addr, finding->changed.length);
	json_open("use", '{');
	json_string("way", way_name(finding->way));
	write_range(finding->addr, finding->len);
	write_site(&finding->site, &place->used);
	json_close('}');
	write_change(&finding->changed.change);
	json_open("registration", '{');
	write_range(finding->origin.addr, finding->origin.len);
	write_site(&finding->origin.site, &place->registered);
	json_close('}');
	json_close('}');
}

static void write_all(const char *host, const struct place *places, const struct tally *tally,
		      const char *const *blind_spots)
{
	json_open(NULL, '{');
	json_string("host", host);
	json_number("pid", getpid());
	json_string("rank", mrw_rank());
	json_string("program", program_invocation_short_name);
	json_number("requests", tally->requests);
	json_number("stale_uses", tally->stale);
	json_number("unchecked_uses", tally->unknown);
	json_number("unwatched_registrations", tally->unwatched);
	json_number("remote_keys_without_pages", tally->abandoned);
	json_number("revoked", tally->revoked);
	json_open("blind_spots", '[');
	for (; *blind_spots; blind_spots++)
		json_string(NULL, *blind_spots);
	json_close(']');
	json_open("findings", '[');
	for (; places; places = places->next)
		write_place(places);
	json_close(']');
	json_close('}');
}

/* The name includes the pid, because one rank may run several programs in turn. */
static void name_file(char *path, size_t size, const char *folder, const char *host)
{
	char prefix[32] = "";
	uint64_t rank;

	if (mrw_rank() && mrw_parse_count(mrw_rank(), &rank))
		snprintf(prefix, sizeof(prefix), "rank%" PRIu64 ".", rank);
	snprintf(path, size, "%.*s/%s%s.%d.json", PATH_MAX, folder, prefix, host, getpid());
}

void write_json_report(const struct place *places, const struct tally *tally,
		       const char *const *blind_spots)
{
	char path[PATH_MAX + NAME_MAX], draft[sizeof(path) + 1];
	const char *folder = this_process()->settings.audit_json;
	struct utsname node;
	FILE *file;

	if (!folder)
		return;
	uname(&node);
	name_file(path, sizeof(path), folder, node.nodename);
	/*
	 * Write a temporary file and rename it, so that the report is never left half written. The
	 * launcher may kill this rank at any moment once another rank has failed.
	 */
	snprintf(draft, sizeof(draft), "%s~", path);
	file = fopen(draft, "wxe");
	if (file) {
		json_write_to(file);
		write_all(node.nodename, places, tally, blind_spots);
	}
	if (file && !(ferror(file) | fclose(file)) && !rename(draft, path))
		return;
	mrw_log(MRW_LOG_WARN, "audit: cannot write %s: %s", path, mrw_error_text(errno));
	if (file)
		unlink(draft);
}
