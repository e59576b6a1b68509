// SPDX-License-Identifier: GPL-2.0-only
/* Taking each kind of kernel memory from the modules until they refuse. */
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#include "check.h"
#include "hoard.h"
#include "process.h"
#include "watcher.h"

/* Watches are spread over so many pages that the cap on one page is never in the way. */
#define SPREAD 4096
#define ALIASES 64
#define RING_EVENTS 4096

static bool is_granted(int err)
{
	REQUIRE(!err || err == -EDQUOT);
	return !err;
}

static long hoard_flagged(long most, uint32_t flags)
{
	char *pages = map_anonymous(NULL, SPREAD * PAGE);
	struct mrwatch_watch watch;
	struct device dev;
	long got = 0;

	if (!is_granted(device_open(&dev, 0, 0)))
		return 0;
	while (got < most &&
	       is_granted(device_watch(&dev, pages + got % SPREAD * PAGE, 1, flags, &watch)))
		got++;
	return got;
}

long hoard_watches(long most)
{
	return hoard_flagged(most, WATCH_PLAIN);
}

long hoard_traced_watches(long most)
{
	return hoard_flagged(most, WATCH_PINNED | MRWATCH_WATCH_TRACED);
}

long hoard_frame_records(long most)
{
	struct watched watched;
	struct watcher watcher;
	char *pages = NULL;
	long got = 0;

	if (!is_granted(watcher_open(&watcher, WATCHER_PINNED)))
		return 0;
	for (; got < most; got++) {
		if (got % 1000 == 0)
			pages = map_aliases(ALIASES);
		if (!is_granted(watcher_add(&watcher, pages, ALIASES * PAGE, &watched)))
			break;
	}
	return got;
}

static long hoard_from_kdreg2(long most, bool change)
{
	char *pages = map_anonymous(NULL, SPREAD * PAGE);
	struct watched watched;
	struct watcher watcher;
	long got = 0;

	if (!is_granted(watcher_open(&watcher, WATCHER_KDREG2)))
		return 0;
	for (; got < most; got++) {
		if (!is_granted(watcher_add(&watcher, pages + got % SPREAD * PAGE, 1, &watched)))
			break;
		if (change && got % 64 == 0)
			REQUIRE(!madvise(pages, SPREAD * PAGE, MADV_DONTNEED));
	}
	return got;
}

long hoard_regions(long most)
{
	return hoard_from_kdreg2(most, false);
}

long hoard_unread_events(long most)
{
	return hoard_from_kdreg2(most, true);
}

long hoard_rings(long most)
{
	struct device dev;
	long got = 0;

	while (got < most && is_granted(device_open(&dev, RING_EVENTS, 0)))
		got++;
	return got;
}

/* A file that is never started does not count for max_contexts. */
static long hoard_files(long most, const char *path)
{
	long got = 0;

	while (got < most && is_granted(open(path, O_RDWR) < 0 ? -errno : 0))
		got++;
	return got;
}

long hoard_open_files(long most)
{
	return hoard_files(most, MRWATCH_DEVICE_PATH);
}

long hoard_open_kdreg2_files(long most)
{
	return hoard_files(most, KDREG2_DEVICE_NAME);
}

static sigjmp_buf refused;

static void note_refusal(int signal)
{
	siglongjmp(refused, 1);
}

/* Reading a word that no watch has used yet makes the kernel allocate its page. */
static long hoard_words(long most, enum watcher_kind kind)
{
	long each = device_parameter("max_watches") * sizeof(uint32_t) / PAGE;
	struct watcher watcher;
	volatile long got = 0;

	signal(SIGBUS, note_refusal);
	if (!sigsetjmp(refused, true))
		while (got < most && is_granted(watcher_open(&watcher, kind))) {
			const volatile char *words =
				kind == WATCHER_KDREG2 ?
					(const void *)watcher.client.status->monitoring_state_base :
					(const void *)watcher.dev.words;

			for (long i = 0; i < each && got < most; i++, got++)
				REQUIRE(!words[i * PAGE]);
		}
	signal(SIGBUS, SIG_DFL);
	return got;
}

long hoard_word_pages(long most)
{
	return hoard_words(most, WATCHER_PLAIN);
}

long hoard_kdreg2_word_pages(long most)
{
	return hoard_words(most, WATCHER_KDREG2);
}
