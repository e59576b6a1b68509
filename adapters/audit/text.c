// SPDX-License-Identifier: MIT
/* Formats the audit's report of a stale key as text. */
#include <inttypes.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "audit/finding.h"
#include "base/text.h"

static const struct {
	const char *name;
	const char *phrase;
} ways[] = {
	[WAY_SEND] = { "send", "a send or write" },
	[WAY_READ] = { "read", "an RDMA read" },
	[WAY_RECEIVE] = { "receive", "a receive" },
	[WAY_SHARED_RECEIVE] = { "shared-receive", "a shared receive" },
	[WAY_BATCH] = { "batch", "an ibv_wr request" },
};

const char *way_name(enum way way)
{
	return ways[way].name;
}

const char *change_kind_name(const struct mrwatch_change *change)
{
	if (change->kind == MRWATCH_CHANGE_UNKNOWN)
		return NULL;
	return change->kind == MRWATCH_CHANGE_UNMAP ? "unmapped" : "replaced";
}

#define CALL(name)       \
	case SYS_##name: \
		return #name

const char *change_call_name(const struct mrwatch_change *change)
{
	switch (change->syscall) {
		CALL(brk);
		CALL(fallocate);
		CALL(ftruncate);
		CALL(ioctl);
		CALL(madvise);
		CALL(mmap);
		CALL(mremap);
		CALL(munmap);
		CALL(openat);
		CALL(remap_file_pages);
		CALL(shmat);
		CALL(shmdt);
		CALL(truncate);
	default:
		return NULL;
	}
}

static void write_frames(FILE *file, const struct frames *frames)
{
	for (int i = 0; i < frames->count; i++) {
		const struct frame *frame = &frames->frame[i];

		fprintf(file, "    #%d ", i);
		if (frame->function)
			fprintf(file, "%s ", frame->function);
		if (frame->source)
			fprintf(file, "%s:%d\n", frame->source, frame->line);
		else
			fprintf(file, "(%s+%#" PRIxPTR ")\n", frame->file ?: "", frame->offset);
	}
}

/*
 * Print how long before the use @time was, unless it falls outside the life of the registration.
 * That can happen in a time namespace, where the process's clock differs from the module's.
 */
static void write_age(FILE *file, uint64_t time, const struct finding *finding)
{
	if (time >= finding->origin.site.time && time <= finding->site.time)
		fprintf(file, ", %.3f s earlier", (double)(finding->site.time - time) / 1e9);
}

static void write_change(FILE *file, const struct finding *finding)
{
	const struct mrwatch_change *change = &finding->changed.change;

	if (!change_kind_name(change)) {
		fputs("  What changed the pages was not recorded.\n", file);
		return;
	}
	fprintf(file, "  %s at %#" PRIx64 " were %s", mrw_size_text(change->length),
		(uint64_t)change->addr,
		change->kind == MRWATCH_CHANGE_UNMAP ? "unmapped" : "discarded or replaced");
	if (change_call_name(change))
		fprintf(file, " by %s()", change_call_name(change));
	else if (change->syscall >= 0)
		fprintf(file, " by system call %d", change->syscall);

	if (change->flags & MRWATCH_CHANGE_BY_KERNEL)
		fputs(" by the kernel", file);
	else if (change->pid == getpid())
		fprintf(file, " in thread %d", change->tid);
	else if (change->pid)
		fprintf(file, " in process %d", change->pid);
	else
		fputs(" in another user's or container's process", file);
	write_age(file, change->time, finding);
	fputs(".\n", file);
}

void write_place_as_text(FILE *file, const struct place *place)
{
	const struct finding *finding = &place->first;
	const struct origin *origin = &finding->origin;

	fprintf(file,
		"stale key %#x in %s on %s: %s at %#" PRIx64 " are not the pages it was made for\n",
		origin->lkey, ways[finding->way].phrase, origin->device,
		mrw_size_text(finding->changed.length), (uint64_t)finding->changed.addr);
	fprintf(file, "  Used for %s at %#" PRIxPTR " in thread %d:\n", mrw_size_text(finding->len),
		finding->addr, finding->site.thread);
	write_frames(file, &place->used);
	write_change(file, finding);
	fprintf(file, "  Registered for %s at %#" PRIxPTR " in thread %d",
		mrw_size_text(origin->len), origin->addr, origin->site.thread);
	write_age(file, origin->site.time, finding);
	fputs(":\n", file);
	write_frames(file, &place->registered);
}
