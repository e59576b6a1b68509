// SPDX-License-Identifier: GPL-2.0-only
/*
 * Recording the frames under a pinned watch, and comparing them with the page tables later. The
 * module holds no reference to the frames. The caller's registration pins them, and that is what
 * keeps them from being reused.
 */
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "compat.h"
#include "context.h"
#include "frames.h"
#include "vma.h"
#include "walk.h"

/* Pages to ask GUP for at a time. Each may be a run of its own, and all the runs must fit. */
#define BATCH_PAGES ((unsigned long)MRW_MAX_RUNS)
#define MIN_EXTENTS 16UL
/* The most extents that grow() allocates on the strength of its caller's guess. */
#define MAX_GUESS 256UL

void mrw_frames_init(struct mrw_frames *frames)
{
	frames->extents = &frames->first;
	frames->capacity = 1;
}

static int charge(struct mrw_context *ctx, size_t bytes, size_t replaced)
{
	int err = -EDQUOT;

	if (atomic_long_add_return(bytes, &ctx->frame_bytes) - replaced <= ctx->max_frame_bytes)
		err = mrw_account_charge(ctx->account, mrw_allocation_cost(bytes));
	if (err)
		atomic_long_sub(bytes, &ctx->frame_bytes);
	return err;
}

static void refund(struct mrw_context *ctx, size_t bytes)
{
	atomic_long_sub(bytes, &ctx->frame_bytes);
	mrw_account_refund(ctx->account, mrw_allocation_cost(bytes));
}

void mrw_frames_free(struct mrw_context *ctx, struct mrw_frames *frames)
{
	if (mrw_frames_are_inline(frames))
		return;
	kvfree(frames->extents);
	refund(ctx, frames->capacity * sizeof(*frames->extents));
	mrw_frames_init(frames);
}

/* Enlarges the array of extents. @guess is how many the caller expects to need in all. */
static int grow(struct mrw_context *ctx, struct mrw_frames *frames, unsigned long guess,
		unsigned long pages_left)
{
	unsigned long capacity = max3(4UL * frames->capacity, min(guess, MAX_GUESS), MIN_EXTENTS);
	size_t old_bytes = 0, bytes;
	struct mrw_extent *extents;
	int err;

	capacity = min(capacity, frames->count + pages_left);
	bytes = capacity * sizeof(*extents);
	if (!mrw_frames_are_inline(frames))
		old_bytes = frames->capacity * sizeof(*extents);

	err = charge(ctx, bytes, old_bytes);
	if (err)
		return err;
	extents = kvmalloc(bytes, GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!extents) {
		refund(ctx, bytes);
		return -ENOMEM;
	}

	memcpy(extents, frames->extents, frames->count * sizeof(*extents));
	mrw_frames_free(ctx, frames);
	frames->extents = extents;
	frames->capacity = capacity;
	return 0;
}

static unsigned long extent_pfn(const struct mrw_extent *extent, unsigned long index)
{
	return extent->pfn + (index - extent->index);
}

static int pause_between_batches(void)
{
	cond_resched();
	return fatal_signal_pending(current) ? -EINTR : 0;
}

/* Counts up to @count pages from @page on, and returns how many lie in its compound page. */
static unsigned long survey_compound(struct mrw_survey *survey, struct page *page,
				     unsigned long count)
{
	struct page *head = compound_head(page);
	unsigned long offset = page_to_pfn(page) - page_to_pfn(head), size = compound_nr(head);

	/*
	 * The page is being split or freed. That is a change, so arming will discard this survey.
	 */
	if (unlikely(offset >= size))
		return count;
	count = min(count, size - offset);
	survey->after = 0;
	if (PageHuge(head)) {
		if (!PageAnon(head))
			survey->kinds |= MRW_KIND_SHARED_HUGETLB;
		return count;
	}
	if (head != survey->last_head)
		survey->held += size;
	survey->last_head = head;
	if (!survey->pages)
		survey->before = offset;
	survey->after = size - offset - count;
	return count;
}

static void survey_runs(struct mrw_survey *survey, const struct mrw_run *runs, int nr)
{
	const struct mrw_run *run;
	unsigned long done, step;

	for (run = runs; run < runs + nr; run++) {
		for (done = 0; done < run->pages; done += step) {
			struct page *page = pfn_to_page(run->pfn + done);

			if (MRW_COW_BREAKS_PINS && PageAnon(page))
				survey->kinds |= MRW_KIND_FRAGILE;
			if (unlikely(PageCompound(page))) {
				step = survey_compound(survey, page, run->pages - done);
			} else {
				step = 1;
				survey->held++;
				survey->after = 0;
			}
			survey->pages += step;
		}
	}
}

/* The frame that page @index would need in order to continue the last extent. */
static unsigned long continuing_pfn(const struct mrw_frames *frames, unsigned long index)
{
	return frames->count ? extent_pfn(&frames->extents[frames->count - 1], index) : ULONG_MAX;
}

/* Records the runs from page @index on. */
static int append(struct mrw_context *ctx, struct mrw_watch *watch, unsigned long index,
		  const struct mrw_run *runs, int nr)
{
	struct mrw_frames *frames = &watch->frames;
	unsigned long next_pfn = continuing_pfn(frames, index);

	for (; nr; nr--, runs++) {
		if (runs->pfn != next_pfn) {
			int err = 0;

			if (unlikely(frames->count == frames->capacity))
				err = grow(ctx, frames, 4UL * nr,
					   mrw_page_count(watch->start, watch->last) - index);
			if (err)
				return err;
			frames->extents[frames->count++] = (struct mrw_extent){ index, runs->pfn };
		}
		next_pfn = runs->pfn + runs->pages;
		index += runs->pages;
	}
	return 0;
}

/*
 * Surveys the leading pages that are present and writable, without pinning them, and returns the
 * number of their runs. Such pages are "settled": the registration's long-term pin will leave them
 * in place. It would migrate a page of the movable zone or of a device's zone, so those give
 * -EBUSY.
 *
 * A pin also migrates pages out of a CMA area, which is not checked here. The caller sees that
 * migration as a change during its registration.
 */
static int survey_settled(unsigned long addr, unsigned long count, struct mrw_run *runs,
			  struct mrw_survey *survey)
{
	int i, nr;

	local_irq_disable();
	nr = mrw_walk_directly(addr, count, true, runs);
	for (i = 0; i < nr; i++)
		if (unlikely(page_zonenum(pfn_to_page(runs[i].pfn)) >= ZONE_MOVABLE))
			nr = -EBUSY;
	if (nr > 0)
		survey_runs(survey, runs, nr);
	local_irq_enable();
	return nr;
}

/*
 * Pins the pages for a moment, with the registration's flags, so that faults,
 * copy-on-write and migration happen now and not after the record is made.
 */
static noinline int survey_pinned(unsigned long addr, unsigned long count, bool write,
				  struct mrw_run *runs, struct mrw_survey *survey)
{
	struct page *pages[BATCH_PAGES] __uninitialized;
	int nr, got = pin_user_pages_fast(addr, min(count, BATCH_PAGES),
					  FOLL_LONGTERM | (write ? FOLL_WRITE : 0), pages);

	if (got <= 0)
		return mrw_gup_error(got, -EFAULT);
	nr = mrw_runs_of_pages(pages, got, runs);
	survey_runs(survey, runs, nr);
	unpin_user_pages(pages, got);
	return nr;
}

/*
 * Each record_*() function records some more pages, starting at the first that @survey has not
 * reached. It returns 1 if it made progress, 0 if the next page is absent or of a kind that it does
 * not handle, or an error.
 */
static int record_base_pages(struct mrw_context *ctx, struct mrw_watch *watch,
			     struct mrw_survey *survey)
{
	unsigned long total = mrw_page_count(watch->start, watch->last), index = survey->pages;
	struct mrw_frames *frames = &watch->frames;
	struct mrw_recorder recorder = {
		.extent = frames->extents + frames->count,
		.limit = frames->extents + frames->capacity,
		.index = index,
		.next_pfn = continuing_pfn(frames, index),
	};

	mrw_walk_base_pages(watch->start + (index << PAGE_SHIFT), total - index, &recorder);
	if (recorder.index != index) {
		frames->count = recorder.extent - frames->extents;
		survey->pages = recorder.index;
		survey->held += recorder.index - index;
		survey->after = 0;
		survey->kinds |= recorder.fragile ? MRW_KIND_FRAGILE : 0;
	}
	if (!recorder.full)
		return recorder.index != index;
	/*
	 * The array is full. Size the new one as if the rest of the range were as scattered as the
	 * part so far.
	 */
	return grow(ctx, frames, total / survey->pages * frames->count, total - survey->pages) ?: 1;
}

/* Without @pin, this gives -EBUSY where survey_settled() does. */
static noinline int record_runs(struct mrw_context *ctx, struct mrw_watch *watch, bool pin,
				bool write, struct mrw_survey *survey)
{
	unsigned long index = survey->pages, addr = watch->start + (index << PAGE_SHIFT);
	unsigned long left = mrw_page_count(addr, watch->last);
	struct mrw_run runs[MRW_MAX_RUNS] __uninitialized;
	int nr = pin ? survey_pinned(addr, left, write, runs, survey) :
		       survey_settled(addr, left, runs, survey);

	return nr <= 0 ? nr : append(ctx, watch, index, runs, nr) ?: 1;
}

static int record_settled(struct mrw_context *ctx, struct mrw_watch *watch,
			  struct mrw_survey *survey)
{
	return record_base_pages(ctx, watch, survey) ?:
						       record_runs(ctx, watch, false, true, survey);
}

/* Records the frames that the caller's registration is about to pin. */
int mrw_frames_record(struct mrw_context *ctx, struct mrw_watch *watch, bool write,
		      struct mrw_survey *survey)
{
	unsigned long total = mrw_page_count(watch->start, watch->last);
	bool pinning = !mrw_walks_directly();

	watch->frames.count = 0;
	for (;;) {
		int result = pinning ? -EBUSY : record_settled(ctx, watch, survey);

		if (!result && write) {
			mrw_vma_fault_in(watch->start + (survey->pages << PAGE_SHIFT),
					 min(total - survey->pages, BATCH_PAGES));
			result = record_settled(ctx, watch, survey);
		}
		pinning = !result || result == -EBUSY;
		if (pinning)
			result = record_runs(ctx, watch, true, write, survey);
		if (result < 0)
			return result;
		if (survey->pages == total)
			return 0;
		if (pause_between_batches())
			return -EINTR;
	}
}

static const struct mrw_extent *find_extent(const struct mrw_frames *frames, unsigned long index)
{
	u32 low = 0, high = frames->count;

	while (high - low > 1) {
		u32 middle = low + (high - low) / 2;

		if (frames->extents[middle].index <= index)
			low = middle;
		else
			high = middle;
	}
	return &frames->extents[low];
}

/*
 * Do @runs equal the frames that were recorded from page *@index on? If so, *@index is advanced
 * past them.
 */
static bool match(const struct mrw_frames *frames, unsigned long *index, const struct mrw_run *runs,
		  int nr)
{
	const struct mrw_extent *extent = find_extent(frames, *index);
	const struct mrw_extent *last = &frames->extents[frames->count - 1];

	for (; nr; nr--, runs++) {
		if (extent < last && extent[1].index == *index)
			extent++;
		if (runs->pfn != extent_pfn(extent, *index))
			return false;
		*index += runs->pages;
		/*
		 * An extent ends only where the frames stop being consecutive, so a run that
		 * crosses its end cannot match.
		 */
		if (extent < last && extent[1].index < *index)
			return false;
	}
	return true;
}

/*
 * Looks up an address at which mrw_walk() found nothing. Returns the number of runs, or else 0 or
 * an error as mrw_vma_look_up() does.
 */
static noinline int look_up_slowly(unsigned long addr, unsigned long count, unsigned long old_pfn,
				   bool write, bool may_fault, struct mrw_run *runs)
{
	struct page *pages[BATCH_PAGES];
	int nr, got = mrw_vma_look_up(addr, min(count, BATCH_PAGES), old_pfn, write, may_fault,
				      pages);

	if (got <= 0)
		return got;
	nr = mrw_runs_of_pages(pages, got, runs);
	while (got--)
		put_page(pages[got]);
	return nr;
}

static int look_up(const struct mrw_watch *watch, unsigned long index, unsigned long count,
		   bool may_fault, struct mrw_run *runs)
{
	unsigned long addr = watch->start + (index << PAGE_SHIFT), old_pfn;
	/*
	 * Where a write would replace a pinned page with a copy, require a writable page: a cache
	 * must not keep a registration that the next write makes stale. A traced watch reports only
	 * what has already changed.
	 */
	bool write = MRW_COW_BREAKS_PINS && !watch->history;
	int nr = mrw_walk(addr, count, write, runs);

	if (nr)
		return nr;
	old_pfn = extent_pfn(find_extent(&watch->frames, index), index);
	return look_up_slowly(addr, count, old_pfn, write, may_fault, runs);
}

/*
 * Returns 0 if all of @span maps the recorded frames, and -ESTALE if part of it never will again.
 * An absent page that may yet come back gives -EAGAIN. It cannot count as a match, because the
 * kernel would not report which page later fills the empty page table entry.
 */
int mrw_frames_compare(const struct mrw_watch *watch, struct mrw_span span, bool may_fault)
{
	unsigned long index = (span.start - watch->start) >> PAGE_SHIFT;
	unsigned long end = mrw_page_count(watch->start, span.last);
	struct mrw_run runs[MRW_MAX_RUNS] __uninitialized;
	int verdict = 0;

	while (index < end) {
		int nr = look_up(watch, index, end - index, may_fault, runs);

		if (nr < 0)
			return nr;
		if (!nr) {
			verdict = -EAGAIN;
			index++;
		} else if (!match(&watch->frames, &index, runs, nr)) {
			return -ESTALE;
		}
		if (pause_between_batches())
			return -EINTR;
	}
	return verdict;
}

/*
 * Narrows @span to its first stretch of pages that are not the recorded ones, and returns 1.
 * Returns 0 if there is none, or an error.
 */
int mrw_frames_find_changed(const struct mrw_watch *watch, struct mrw_span *span)
{
	unsigned long index = (span->start - watch->start) >> PAGE_SHIFT;
	unsigned long end = mrw_page_count(watch->start, span->last);
	struct mrw_run runs[MRW_MAX_RUNS] __uninitialized;
	bool singly = false;
	unsigned long changed = 0;

	while (index < end) {
		int nr = look_up(watch, index, singly ? 1 : end - index, true, runs);
		unsigned long next = index;

		if (nr < 0 && nr != -ESTALE)
			return nr;
		if (nr > 0 && match(&watch->frames, &next, runs, nr)) {
			if (changed)
				break;
			index = next;
		} else if (singly) {
			changed++;
			index++;
		} else {
			singly = true;
		}
		if (pause_between_batches())
			return -EINTR;
	}
	if (changed)
		*span = (struct mrw_span){ watch->start + ((index - changed) << PAGE_SHIFT),
					   watch->start + (index << PAGE_SHIFT) - 1 };
	return !!changed;
}
