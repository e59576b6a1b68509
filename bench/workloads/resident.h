/* SPDX-License-Identifier: MIT */
/*
 * The first get of memory that is already resident. Only the gets are timed, so no page fault and
 * no munmap() hides what a cache adds to ibv_reg_mr().
 */

#define HUGE_PAGE (2 * MIB)
#define PAGEMAP_FRAME(entry) ((entry) & ((1ULL << 55) - 1))

/* Returns the numbers below @count in a random order. */
static size_t *shuffled(size_t count)
{
	size_t *order = allocate(count, sizeof(*order));

	for (size_t i = 0; i < count; i++) {
		size_t other = random() % (i + 1);

		order[i] = order[other];
		order[other] = i;
	}
	return order;
}

/* The kernel hands out frames in order, so writing the pages at random scatters them. */
static char *map_scattered(size_t bytes)
{
	size_t *order = shuffled(bytes / PAGE);
	char *pool = map(REGIONS_AT, bytes);

	madvise(pool, bytes, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < bytes / PAGE; i++)
		pool[order[i] * PAGE] = 1;
	free(order);
	return pool;
}

/* Advice on a part of a huge page splits it into base pages, which keep their frames. */
static char *map_contiguous(size_t bytes)
{
	char *pool = map_huge_and_write(REGIONS_AT, bytes);

	madvise(pool, bytes, MADV_NOHUGEPAGE);
	for (size_t offset = 0; offset < bytes; offset += HUGE_PAGE) {
		require(!madvise(pool + offset, PAGE, MADV_COLD), "cannot split a huge page: %m");
		pool[offset] = 1;
	}
	return pool;
}

static char *map_resident(enum layout layout, size_t bytes)
{
	if (layout == SCATTERED_PAGES)
		return map_scattered(bytes);
	return layout == HUGE_PAGES ? map_huge_and_write(REGIONS_AT, bytes) : map_contiguous(bytes);
}

static size_t bytes_in_huge_pages(void)
{
	FILE *file = fopen("/proc/self/smaps_rollup", "re");
	size_t kib = 0;
	char line[128];

	require(file, "cannot open smaps_rollup: %m");
	while (fgets(line, sizeof(line), file) && sscanf(line, "AnonHugePages: %zu", &kib) != 1)
		;
	fclose(file);
	return kib * KIB;
}

/* The share of pages whose frame follows the previous page's. It is NAN unless run by root. */
static double share_of_consecutive_frames(const char *pool, size_t pages)
{
	uint64_t *entries = allocate(pages, sizeof(*entries));
	FILE *file = fopen("/proc/self/pagemap", "re");
	size_t consecutive = 0;
	bool shown;

	require(file && !fseek(file, (long)((uintptr_t)pool / PAGE * sizeof(*entries)), SEEK_SET) &&
			fread(entries, sizeof(*entries), pages, file) == pages,
		"cannot read pagemap: %m");
	fclose(file);
	for (size_t i = 1; i < pages; i++)
		consecutive += PAGEMAP_FRAME(entries[i]) == PAGEMAP_FRAME(entries[i - 1]) + 1;
	shown = PAGEMAP_FRAME(entries[0]);
	free(entries);
	return shown ? (double)consecutive / (double)pages : NAN;
}

/* The kernel is free to ignore advice, and the row would then measure another layout. */
static void expect_layout(enum layout layout, const char *pool, size_t bytes)
{
	double consecutive = share_of_consecutive_frames(pool, bytes / PAGE);
	double huge = (double)bytes_in_huge_pages() / (double)bytes;

	require(layout == HUGE_PAGES ? huge > 0.9 : huge < 0.5,
		"%.0f%% of the buffers are in huge pages", 100 * huge);
	require(isnan(consecutive) ||
			(layout == SCATTERED_PAGES ? consecutive < 0.01 : consecutive > 0.9),
		"%.0f%% of the frames are consecutive", 100 * consecutive);
}

/*
 * Gets @count buffers in a random order, and holds them all. So the device has as many keys with
 * a cache as without one. A gap follows each buffer, so that no cache can join two.
 */
static struct sample resident_gets(const struct workload *workload, size_t count)
{
	size_t len = workload->region_bytes, pitch = 2 * len, *order = shuffled(count);
	char *pool = map_resident(workload->layout, count * pitch);
	struct ibv_mr *bystander = device_register_bystander();
	hold_t *held = allocate(count, sizeof(hold_t));
	unsigned long before = registrations;
	struct sample sample;
	double start;

	expect_layout(workload->layout, pool, count * pitch);
	memset(held, 1, count * sizeof(hold_t));
	start = now(CLOCK_MONOTONIC);
	for (size_t i = 0; i < count; i++)
		get(pool + order[i] * pitch, len, &held[i]);
	sample = since(start, count);
	expect_registrations(before, count);

	for (size_t i = 0; i < count; i++)
		contender_put(held[i]);
	give_back(pool, count * pitch);
	device_deregister(bystander);
	free(held);
	free(order);
	return sample;
}
