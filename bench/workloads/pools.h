/* SPDX-License-Identifier: MIT */
/* Misses in memory that stays mapped. */

#define POOL_PARTS 64

/* Each part of a fresh array once. Timed from when the cache is full, so that each get evicts. */
static struct sample stream(const struct workload *workload, size_t count)
{
	size_t len = workload->region_bytes, first = 2 * workload->budget;
	size_t bytes = (first + count) * len;
	struct ibv_mr *bystander = device_register_bystander();
	char *array = map_huge_and_write(REGIONS_AT, bytes);
	unsigned long before = registrations;
	struct sample sample;
	double start = 0;

	for (size_t i = 0; i < first + count; i++) {
		if (i == first)
			start = now(CLOCK_MONOTONIC);
		use(array + i * len, len);
	}
	sample = since(start, count);
	expect_registrations(before, first + count);
	munmap(array, bytes);
	device_deregister(bystander);
	return sample;
}

/* Splitting a mapping makes the kernel report the huge page's worth around the cut. */
static void make_suspect(char *addr)
{
	require(!madvise(addr, PAGE, MADV_DONTDUMP) && !madvise(addr, PAGE, MADV_DODUMP),
		"madvise: %m");
}

/*
 * For the workloads that time a revalidation. A reaper would do that first, and leave the timed get
 * nothing to do but hit.
 */
static void refuse_reaper(void)
{
	setenv("MRWATCH_REAPER", "0", 1);
}

static void cache_without_reaper(const struct workload *workload)
{
	refuse_reaper();
	cache_regions(workload);
}

/* Only the get is timed, so without a cache this is registering and no more. */
static struct sample get_suspect(const struct workload *workload, size_t count)
{
	uint64_t revalidations = contender_revalidations();
	char *block = regions[0] + workload->region_bytes / 2;
	unsigned long before = registrations;
	struct sample sample = { 0, 0 };

	block -= (uintptr_t)block % (2 * MIB);
	for (size_t i = 0; i < count; i++) {
		double start;
		hold_t hold;

		make_suspect(block + MIB);
		start = now(CLOCK_MONOTONIC);
		get(regions[0], workload->region_bytes, &hold);
		sample.total += since(start, count).total;
		contender_put(hold);
	}
	expect_registrations(before, CONTENDER_CACHES ? 0 : count);
	require(!CONTENDER_CACHES || contender_revalidations() - revalidations == count,
		"the region did not become suspect");
	return sample;
}

static void open_without_limit(const struct workload *workload)
{
	setenv("MRWATCH_MAX_BYTES", "unlimited", 1);
	contender_open(0);
}

static void open_without_limit_or_reaper(const struct workload *workload)
{
	refuse_reaper();
	open_without_limit(workload);
}

static struct sample time_one_get(void *addr, size_t len)
{
	double start = now(CLOCK_MONOTONIC);
	struct sample sample;
	hold_t hold;

	get(addr, len, &hold);
	sample = since(start, 1);
	contender_put(hold);
	return sample;
}

/* The next contender needs the memory, and a cache lets go of it at its next miss. */
static void give_back(char *pool, size_t len)
{
	munmap(pool, len);
	use(map(pool, PAGE), 1);
	munmap(pool, PAGE);
}

/* Soft-RoCE takes at most 1 GiB in a region. */
static struct sample first_gets(const struct workload *workload, size_t count)
{
	size_t len = workload->region_bytes, bytes = workload->regions * len;
	char *pool = map_huge_and_write(REGIONS_AT, bytes);
	unsigned long before = registrations;
	struct sample sample = { 0, 0 };

	for (size_t i = 0; i < workload->regions; i++)
		sample.total += time_one_get(pool + i * len, len).total;
	use(pool, 1);
	expect_registrations(before, workload->regions + !CONTENDER_CACHES);
	give_back(pool, bytes);
	return sample;
}

/* For one round only. */
static struct sample get_after_fork(const struct workload *workload, size_t count)
{
	char *pool = map_huge_and_write(REGIONS_AT, workload->region_bytes);
	unsigned long before = registrations;
	struct sample sample;
	pid_t child;

	use(pool, workload->region_bytes);
	child = fork();
	if (!child)
		_exit(0);
	require(child > 0 && waitpid(child, NULL, 0) == child, "cannot fork: %m");
	sample = time_one_get(pool + workload->region_bytes / 2, 64);
	expect_registrations(before, 1);
	require(contender_revalidations() == 1, "the region did not become suspect");
	give_back(pool, workload->region_bytes);
	return sample;
}

/* Mappings that alternate in protection, of which the last is read-only. */
static void map_many(const struct workload *workload)
{
	char *pages = map(REGIONS_AT, workload->regions * PAGE);

	contender_open(0);
	for (size_t i = 1; i < workload->regions; i += 2)
		require(!mprotect(pages + i * PAGE, PAGE, PROT_READ), "mprotect: %m");
}

static struct sample failing_gets(const struct workload *workload, size_t count)
{
	char *last = REGIONS_AT + (workload->regions - 1) * PAGE;
	double start = now(CLOCK_MONOTONIC);
	hold_t hold;

	for (size_t i = 0; i < count; i++)
		require(contender_get(last, PAGE, &hold) == -EFAULT, "a get did not fail");
	return since(start, count);
}

/* Each is new to the cache, which is full, and lies between two that it has. */
static struct sample misses_among_many(const struct workload *workload, size_t count)
{
	static size_t next;
	unsigned long before = registrations;
	double start = now(CLOCK_MONOTONIC);

	for (size_t i = 0; i < count; i++)
		use(regions[next++ * 7919 % workload->regions] + PAGE, workload->region_bytes);
	expect_registrations(before, count);
	return since(start, count);
}

struct streamer {
	const struct workload *workload;
	pthread_t thread;
	size_t count;
	char *pool;
	size_t next;
	int cpu;
};

static struct streamer streamers[MAX_THREADS];

static void map_a_pool_for_each_thread(const struct workload *workload)
{
	size_t bytes = POOL_PARTS * workload->region_bytes;
	int cpu = -1;

	setenv("MRWATCH_LOG", "off", 0);
	contender_open(workload->budget);
	for (size_t i = 0; i < workload->threads; i++) {
		cpu = next_cpu(cpu);
		streamers[i] = (struct streamer){
			.workload = workload,
			.pool = map_huge_and_write(REGIONS_AT + i * GIB, bytes),
			.cpu = cpu,
		};
	}
}

static void *stream_own_pool(void *arg)
{
	struct streamer *streamer = arg;
	size_t len = streamer->workload->region_bytes;

	move_to_cpu(streamer->cpu);
	for (size_t i = 0; i < streamer->count; i++)
		use(streamer->pool + streamer->next++ % POOL_PARTS * len, len);
	return NULL;
}

/* One thread's time for one registration. A policy that survives loops leaves a few hits. */
static struct sample misses_in_threads(const struct workload *workload, size_t count)
{
	unsigned long before = registrations;
	double start = now(CLOCK_MONOTONIC);

	for (size_t i = 0; i < workload->threads; i++) {
		streamers[i].count = count;
		streamers[i].thread = start_thread(stream_own_pool, &streamers[i]);
	}
	for (size_t i = 0; i < workload->threads; i++)
		pthread_join(streamers[i].thread, NULL);
	count = (registrations - before) / workload->threads;
	require(count > streamers[0].count / 10 * 9, "too many gets were hits");
	return since(start, count);
}
