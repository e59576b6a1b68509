// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reading the caller's page tables.
 *
 * The kernel's way is GUP (get_user_pages). Fast GUP takes a reference for each base page, which
 * costs ten times as much as reading its entry, and a watch needs no reference. So on the kernels
 * that compat.h lists, this file reads the tables itself. Like fast GUP it does so with interrupts
 * off, which keeps the tables from being freed. On any other kernel that code is not compiled, and
 * GUP is used throughout.
 */
#include <linux/memory_hotplug.h>
#include <linux/mm.h>
#include <linux/sched.h>
#include <linux/sizes.h>
#include <xen/xen.h>

#include "walk.h"

/* @count is MRW_MAX_RUNS at most. Returns the number of runs. */
int mrw_runs_of_pages(struct page **pages, int count, struct mrw_run runs[MRW_MAX_RUNS])
{
	int i, nr = 0;

	for (i = 0; i < count; i++) {
		unsigned long pfn = page_to_pfn(pages[i]);

		if (nr && pfn == runs[nr - 1].pfn + runs[nr - 1].pages)
			runs[nr - 1].pages++;
		else
			runs[nr++] = (struct mrw_run){ pfn, 1 };
	}
	return nr;
}

#if MRW_KNOWN_PAGE_TABLES

/* Bounds the time with interrupts off. */
#define MAX_PAGES 512UL
/* Memory is online or not in aligned blocks of at least this many frames. */
#define ONLINE_BLOCK (SZ_2M >> PAGE_SHIFT)

/*
 * Does the hardware take @pte as valid? pte_present() would also accept an entry without access, in
 * which x86 stores the frame number inverted.
 */
static bool is_valid(pte_t pte)
{
#ifdef CONFIG_X86_64
	return pte.pte & _PAGE_PRESENT;
#else
	return pte_valid(pte);
#endif
}

static bool is_later(const pte_t *ptep, pte_t first, unsigned long pages)
{
	return READ_ONCE(ptep[pages]).pte == first.pte + (pages << PAGE_SHIFT);
}

static __always_inline bool four_are_later(const pte_t *ptep, pte_t first, unsigned long pages)
{
	return is_later(ptep, first, pages) && is_later(ptep, first, pages + 1) &&
	       is_later(ptep, first, pages + 2) && is_later(ptep, first, pages + 3);
}

/*
 * Counts the leading entries, of @count at most, that have the flags of @first and map consecutive
 * frames.
 */
static unsigned long run_length(const pte_t *ptep, pte_t first, unsigned long count)
{
	unsigned long pages = 1;

	/*
	 * Compare eight at a time. Long runs are common, because fork() splits the mapping of a
	 * pinned huge page into base pages.
	 */
	while (pages + 8 <= count && four_are_later(ptep, first, pages) &&
	       four_are_later(ptep, first, pages + 4))
		pages += 8;
	while (pages < count && is_later(ptep, first, pages))
		pages++;
	return pages;
}

static int walk_ptes(pte_t *ptep, unsigned long count, bool write, struct mrw_run *runs)
{
	int nr;

	for (nr = 0; count && nr < MRW_MAX_RUNS; nr++) {
		pte_t pte = READ_ONCE(*ptep);

		if (!is_valid(pte) || pte_special(pte) || (write && !pte_write(pte)))
			break;
		runs[nr] = (struct mrw_run){ pte_pfn(pte), run_length(ptep, pte, count) };
		ptep += runs[nr].pages;
		count -= runs[nr].pages;
	}
	return nr;
}

/*
 * Returns the run under a huge entry, unless it maps device memory. Drivers use huge entries too,
 * and not every kernel marks those, so the test is whether the frame is an online compound page.
 */
static int walk_leaf(unsigned long pfn, unsigned long count, struct mrw_run *runs)
{
	struct page *page = pfn_to_online_page(pfn);

	if (!page || !PageCompound(page))
		return 0;
	*runs = (struct mrw_run){ pfn, count };
	return 1;
}

static int walk_pmd(pmd_t pmd, unsigned long addr, unsigned long count, bool write,
		    struct mrw_run *runs)
{
	if (!pmd_present(pmd))
		return 0;
	if (!pmd_leaf(pmd))
		return pmd_bad(pmd) ? 0 :
				      walk_ptes(pte_offset_kernel(&pmd, addr), count, write, runs);
	if (pmd_protnone(pmd) || (write && !pmd_write(pmd)))
		return 0;
	return walk_leaf(pmd_pfn(pmd) + pte_index(addr), count, runs);
}

/* Limits @count to what one page table maps, and to what may be read with interrupts off. */
static unsigned long pages_in_step(unsigned long addr, unsigned long count)
{
	return min3(count, MAX_PAGES, (unsigned long)(PTRS_PER_PTE - pte_index(addr)));
}

/* Returns the entry for @addr two levels above the last, or NULL if there is none to read. */
static __always_inline pud_t *find_pud(unsigned long addr)
{
	pgd_t *pgdp = pgd_offset(current->mm, addr), pgd = READ_ONCE(*pgdp);
	p4d_t *p4dp, p4d;

	/*
	 * Under Xen PV the entries hold the hypervisor's frame numbers, which are not the kernel's.
	 */
	if (xen_pv_domain() || pgd_none(pgd))
		return NULL;
	p4dp = p4d_offset_lockless(pgdp, pgd, addr);
	p4d = READ_ONCE(*p4dp);
	return p4d_present(p4d) ? pud_offset_lockless(p4dp, p4d, addr) : NULL;
}

static int walk(unsigned long addr, unsigned long count, bool write, struct mrw_run *runs)
{
	pud_t *pudp = find_pud(addr), pud;

	if (!pudp)
		return 0;
	count = pages_in_step(addr, count);
	pud = READ_ONCE(*pudp);
	if (!pud_present(pud))
		return 0;
	if (!pud_leaf(pud))
		return pud_bad(pud) ? 0 :
				      walk_pmd(READ_ONCE(*pmd_offset_lockless(pudp, pud, addr)),
					       addr, count, write, runs);
	if (write && !pud_write(pud))
		return 0;
	return walk_leaf(pud_pfn(pud) + ((addr & ~PUD_MASK) >> PAGE_SHIFT), count, runs);
}

/*
 * Counts the leading runs that lie in online memory. Any other frame, such as a device's, may have
 * no struct page that is safe to read.
 */
static int count_online(const struct mrw_run *runs, int nr)
{
	unsigned long block, checked = ULONG_MAX;
	int i;

	for (i = 0; i < nr; i++) {
		unsigned long last = (runs[i].pfn + runs[i].pages - 1) / ONLINE_BLOCK;

		for (block = runs[i].pfn / ONLINE_BLOCK; block <= last; checked = block++)
			if (block != checked &&
			    !pfn_to_online_page(max(runs[i].pfn, block * ONLINE_BLOCK)))
				return i;
	}
	return nr;
}

/* Returns the entry for @addr in a table of base pages, or NULL if no such table maps it. */
static pte_t *find_pte(unsigned long addr)
{
	pud_t *pudp = find_pud(addr), pud;
	pmd_t pmd;

	if (!pudp)
		return NULL;
	pud = READ_ONCE(*pudp);
	if (!pud_present(pud) || pud_leaf(pud) || pud_bad(pud))
		return NULL;
	pmd = READ_ONCE(*pmd_offset_lockless(pudp, pud, addr));
	if (!pmd_present(pmd) || pmd_leaf(pmd) || pmd_bad(pmd))
		return NULL;
	return pte_offset_kernel(&pmd, addr);
}

/**
 * struct window - frames that are all online, and that a long-term pin would leave in place
 * @pfn: the first of them
 * @frames: how many
 * @entry: a valid, writable and young entry for the first
 *
 * Checking an entry's flags and looking its frame up costs more than all else that is done for a
 * page. But the entries of one buffer nearly always differ only in their frames, and those lie in
 * one zone. So one entry is checked in full, and the rest are compared with a window around it.
 */
struct window {
	unsigned long pfn;
	unsigned long frames;
	pteval_t entry;
};

/* Checks @pte in full. If it passes, this sets @window to one that holds it. */
static __always_inline bool open_window(struct window *window, pte_t pte)
{
	unsigned long pfn = pte_pfn(pte);
	const struct zone *zone;
	struct page *page;

	if (!is_valid(pte) || pte_special(pte) || !pte_write(pte))
		return false;
	page = pfn_to_online_page(pfn);
	if (!page || page_zonenum(page) >= ZONE_MOVABLE)
		return false;

	/*
	 * A contiguous zone has no hole and nothing offline. With 52-bit addresses, arm64 keeps a
	 * frame's top bits apart from the rest, so there only nearby entries can be subtracted.
	 */
	zone = page_zone(page);
	if (READ_ONCE(zone->contiguous) && !IS_ENABLED(CONFIG_ARM64_PA_BITS_52)) {
		window->pfn = READ_ONCE(zone->zone_start_pfn);
		window->frames = READ_ONCE(zone->spanned_pages);
	} else {
		window->pfn = ALIGN_DOWN(pfn, ONLINE_BLOCK);
		window->frames = ONLINE_BLOCK;
	}
	window->entry = pte_mkyoung(pte).pte - ((pfn - window->pfn) << PAGE_SHIFT);
	return true;
}

/*
 * Returns the offset of @pte's frame in @window. If any flag but the young bit differs from the
 * window's entry, the result lies beyond the window, so one comparison checks both the frame and
 * the flags. That works because the high flags lie above the frame number, and the rotation moves
 * the low flags up there too.
 */
static unsigned long place_in_window(const struct window *window, pte_t pte)
{
	return ror64(pte_mkyoung(pte).pte - window->entry, PAGE_SHIFT);
}

/* Records the leading entries that lie in @window and map base pages. Returns how many. */
static noinline unsigned long record_window(const pte_t *ptep, unsigned long count,
					    struct window window, struct mrw_recorder *recorder)
{
	unsigned long index = recorder->index, end = index + count, next_pfn = recorder->next_pfn;
	struct mrw_extent *extent = recorder->extent;

	for (; index != end; index++, ptep++) {
		unsigned long place = place_in_window(&window, READ_ONCE(*ptep));
		unsigned long pfn = window.pfn + place;

		if (unlikely(place >= window.frames || PageCompound(pfn_to_page(pfn))))
			break;
		if (MRW_COW_BREAKS_PINS && PageAnon(pfn_to_page(pfn)))
			recorder->fragile = true;
		if (pfn != next_pfn) {
			if (unlikely(extent == recorder->limit)) {
				recorder->full = true;
				break;
			}
			*extent++ = (struct mrw_extent){ index, pfn };
		}
		next_pfn = pfn + 1;
	}
	count = index - recorder->index;
	recorder->index = index;
	recorder->next_pfn = next_pfn;
	recorder->extent = extent;
	return count;
}

static void walk_base_pages(unsigned long addr, unsigned long count, struct mrw_recorder *recorder)
{
	const pte_t *ptep = find_pte(addr);
	struct window window;

	if (!ptep)
		return;
	count = pages_in_step(addr, count);
	while (count && !recorder->full && open_window(&window, READ_ONCE(*ptep))) {
		unsigned long done = record_window(ptep, count, window, recorder);

		if (!done)
			break;
		ptep += done;
		count -= done;
	}
}

#endif /* MRW_KNOWN_PAGE_TABLES */

/*
 * The fast way to record a typical buffer. In one pass it records some of the @count pages from
 * @addr on: the leading ones that are present, writable, not part of a compound page, and in a zone
 * where a long-term pin would leave them. Call it only if mrw_walks_directly(). As with mrw_walk(),
 * the result is right only if no invalidation came meanwhile.
 */
void mrw_walk_base_pages(unsigned long addr, unsigned long count, struct mrw_recorder *recorder)
{
#if MRW_KNOWN_PAGE_TABLES
	local_irq_disable();
	walk_base_pages(addr, count, recorder);
	local_irq_enable();
#endif
}

/*
 * As mrw_walk(), but it gives only frames that are online. Call it only if mrw_walks_directly(),
 * and with interrupts off. The caller may read the frames' struct pages until it turns interrupts
 * on. What it reads there is also right only if no invalidation came meanwhile.
 */
int mrw_walk_directly(unsigned long addr, unsigned long count, bool write,
		      struct mrw_run runs[MRW_MAX_RUNS])
{
	lockdep_assert_irqs_disabled();
#if MRW_KNOWN_PAGE_TABLES
	return count_online(runs, walk(addr, count, write, runs));
#else
	return 0;
#endif
}

static noinline int walk_by_gup(unsigned long addr, unsigned long count, bool write,
				struct mrw_run *runs)
{
	struct page *pages[MRW_MAX_RUNS];
	int got = get_user_pages_fast_only(addr, min_t(unsigned long, count, MRW_MAX_RUNS),
					   write ? FOLL_WRITE : 0, pages);
	int nr = mrw_runs_of_pages(pages, got, runs);

	while (got-- > 0)
		put_page(pages[got]);
	return nr;
}

/*
 * Fills @runs for some of the @count pages from @addr on, and returns the number of runs. That is 0
 * if the first page is absent, is not an ordinary page, or with @write is not writable.
 *
 * No reference is held on the frames, so the result is right only if no invalidation came
 * meanwhile. Use the frames only as numbers to compare: one may be a device's, with no struct page
 * that is safe to read.
 */
int mrw_walk(unsigned long addr, unsigned long count, bool write, struct mrw_run runs[MRW_MAX_RUNS])
{
#if MRW_KNOWN_PAGE_TABLES
	if (mrw_walks_directly()) {
		int nr;

		local_irq_disable();
		nr = walk(addr, count, write, runs);
		local_irq_enable();
		return nr;
	}
#endif
	return walk_by_gup(addr, count, write, runs);
}
