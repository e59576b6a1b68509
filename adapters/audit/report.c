// SPDX-License-Identifier: MIT
/* Decides what the audit prints: a report for each new place (finding.h), and a summary at exit. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "audit/report.h"
#include "audit/verdict.h"
#include "base/job.h"
#include "base/log.h"
#include "base/text.h"

/* Findings at any further places are counted, but not reported. */
#define MAX_PLACES 100

#define COUNTED(count, noun) (count), (noun), (count) == 1 ? "" : "s"
#define COUNT "%" PRIu64 " %s%s"

static const struct {
	const char *name;
	const char *text;
} blind_spots[BLIND_SPOTS] = {
	[BLIND_TO_MLX5] = { "mlx5-direct",
			    "this program can post through mlx5's direct interface, which bypasses "
			    "the check; for UCX, set UCX_TLS=rc_verbs,ud_verbs,sm,self" },
	[BLIND_TO_EFA] = { "efa-direct",
			   "this program can post through EFA's direct interface, which bypasses "
			   "the check; for libfabric, set FI_EFA_USE_DATA_PATH_DIRECT=0" },
	[BLIND_TO_PROVIDERS] = { "providers",
				 "this program uses too many kinds of device and queue "
				 "pair, and what it posts on some goes unchecked" },
};

struct message {
	FILE *file;
	char *text;
	size_t len;
};

static FILE *begin_message(struct message *message)
{
	char rank[32];
	struct utsname node;

	message->file = open_memstream(&message->text, &message->len) ?: stderr;
	uname(&node);
	fprintf(message->file, "mrwatch: %s:%d: ", node.nodename, getpid());
	if (mrw_rank()) {
		snprintf(rank, sizeof(rank), "%s", mrw_rank());
		mrw_make_plain(rank);
		fprintf(message->file, "rank %s: ", rank);
	}
	fputs("audit: ", message->file);
	return message->file;
}

/* Print the message with a single write(), so that the reports of several ranks do not mix. */
static void end_message(struct message *message)
{
	if (message->file == stderr || fclose(message->file))
		return;
	while (write(STDERR_FILENO, message->text, message->len) < 0 && errno == EINTR)
		;
	free(message->text);
}

static struct tally read_tally(const struct audit *audit)
{
	struct tally tally;

	lock_process();
	tally = audit->tally;
	unlock_process();
	tally.stale = audit->stale;
	return tally;
}

static void update_json(const struct audit *audit, const struct tally *tally)
{
	const char *names[BLIND_SPOTS + 2] = { NULL }, **name = names;

	if (!has_module())
		*name++ = "no-module";
	for (int spot = 0; spot < BLIND_SPOTS; spot++)
		if (load_relaxed(&audit->blind[spot]))
			*name++ = blind_spots[spot].name;
	write_json_report(audit->places, tally, names);
}

static void write_gaps(FILE *file, const struct audit *audit, const struct tally *tally)
{
	if (tally->abandoned)
		fprintf(file, "; " COUNT " had lost all pages",
			COUNTED(tally->abandoned, "remote key"));
	if (tally->abandoned && the_process->settings.audit_revoke)
		fprintf(file, ", and %" PRIu64 " revoked", tally->revoked);
	if (tally->unwatched)
		fprintf(file, "; " COUNT " could not be watched",
			COUNTED(tally->unwatched, "registration"));
	if (tally->unknown > tally->unjudged)
		fprintf(file,
			"; " COUNT " could not be checked, because we did not see its key being "
			"registered, or the key has been deregistered",
			COUNTED(tally->unknown - tally->unjudged, "buffer"));
	if (tally->unjudged)
		fprintf(file,
			"; " COUNT
			" could not be checked, because the module could not compare its pages",
			COUNTED(tally->unjudged, "buffer"));
	if (load_relaxed(&audit->blind[BLIND_TO_MLX5]) || load_relaxed(&audit->blind[BLIND_TO_EFA]))
		fputs("; direct posts were not checked", file);
	if (load_relaxed(&audit->blind[BLIND_TO_PROVIDERS]))
		fputs("; the posts on some devices were not checked", file);
}

/*
 * Print the summary. The caller holds @audit->reporting. A run without findings must not print the
 * words "stale key", because people search their logs for them.
 */
static void sum_up(const struct audit *audit)
{
	struct tally tally = read_tally(audit);
	struct message message;
	FILE *file = begin_message(&message);

	if (!has_module())
		fprintf(file, "nothing was checked: %s", the_process->no_module.text);
	else if (!tally.stale)
		fprintf(file, "nothing found in " COUNT, COUNTED(tally.requests, "request"));
	else
		fprintf(file, COUNT " of a stale key in " COUNT ", at %s" COUNT,
			COUNTED(tally.stale, "use"), COUNTED(tally.requests, "request"),
			audit->nr_places == MAX_PLACES ? "least " : "",
			COUNTED(audit->nr_places, "place"));
	write_gaps(file, audit, &tally);
	fputc('\n', file);
	end_message(&message);
	update_json(audit, &tally);
}

static bool is_same_place(const struct finding *a, const struct finding *b)
{
	return a->way == b->way && same_callers(&a->site, &b->site) &&
	       same_callers(&a->origin.site, &b->origin.site);
}

static struct place *add_place(struct audit *audit, const struct finding *finding)
{
	struct place *place = audit->nr_places < MAX_PLACES ? calloc(1, sizeof(*place)) : NULL;
	struct message message;

	if (!place)
		return NULL;
	audit->nr_places++;
	place->first = *finding;
	name_callers(&finding->site, &place->used);
	name_callers(&finding->origin.site, &place->registered);
	write_place_as_text(begin_message(&message), place);
	end_message(&message);
	return place;
}

void report_finding(const struct finding *finding)
{
	const struct mrw_settings *settings = &this_process()->settings;
	struct audit *audit = this_audit();
	struct place **place = &audit->places;

	pthread_mutex_lock(&audit->reporting);
	audit->stale++;
	while (*place && !is_same_place(&(*place)->first, finding))
		place = &(*place)->next;
	*place = *place ?: add_place(audit, finding);
	if (*place && !(*place)->uses++) {
		struct tally tally = read_tally(audit);

		update_json(audit, &tally);
	}
	if (settings->audit_stop) {
		sum_up(audit);
		_exit(settings->audit_status ?: MRW_AUDIT_STATUS);
	}
	pthread_mutex_unlock(&audit->reporting);
}

void report_blind_spot(enum blind_spot spot)
{
	int saved = errno;
	struct audit *audit = this_audit();
	bool for_node;

	errno = saved;
	if (!audit || __atomic_exchange_n(&audit->blind[spot], true, __ATOMIC_RELAXED))
		return;
	for_node = mrw_log_for_node(true);
	mrw_log(MRW_LOG_WARN, "audit: %s", blind_spots[spot].text);
	mrw_log_for_node(for_node);
}

static void finish(int status, void *unused)
{
	struct audit *audit = load_acquire(&the_process->audit);

	if (!audit)
		return;
	pthread_mutex_lock(&audit->reporting);
	sum_up(audit);
	if (audit->stale && the_process->settings.audit_status) {
		fflush(NULL);
		_exit(the_process->settings.audit_status);
	}
	pthread_mutex_unlock(&audit->reporting);
}

/*
 * finish() may call _exit(), so it must run after every destructor. A handler from atexit() would
 * run with this library's destructors. One from on_exit() belongs to no library, and runs later.
 */
__attribute__((constructor)) static void finish_last(void)
{
	on_exit(finish, NULL);
}
