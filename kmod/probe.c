// SPDX-License-Identifier: GPL-2.0-only
/*
 * Tests for kernel features. Kbuild compiles this file once for each feature, with PROBE_<feature>
 * defined, and takes success to mean that the kernel has it. It is never linked.
 */
#include <linux/fs.h>
#include <linux/mm.h>
#include <linux/module.h>

/*
 * Include these only for the probes that need them. An old kernel lacks some, and the compilation
 * without any probe must succeed on every kernel.
 */
#if defined(PROBE_BASELINE) || defined(PROBE_MEMALLOC_PIN)
#include <linux/mmu_notifier.h>
#include <linux/sched/mm.h>
#endif
#ifdef PROBE_EXEC_STATE
#include <linux/sched/exec_state.h>
#endif
#ifdef PROBE_GET_DUMPABLE
#include <linux/sched/coredump.h>
#endif

#ifndef CONFIG_MMU_NOTIFIER
#error "mrwatch needs CONFIG_MMU_NOTIFIER, which INFINIBAND_ON_DEMAND_PAGING and KVM select"
#endif
#ifndef CONFIG_64BIT
#error "mrwatch needs a 64-bit kernel"
#endif

int mrw_probe(struct vm_area_struct *vma, struct page *page);

int mrw_probe(struct vm_area_struct *vma, struct page *page)
{
#if defined(PROBE_BASELINE)
	struct mmu_notifier_range range = { .event = MMU_NOTIFY_UNMAP };

	/* A kernel that has write_protect_seq copies pinned pages for the child at fork(). */
	return range.event + pin_user_pages_fast(range.start, 1, 0, &page) +
	       sizeof(vma->vm_mm->write_protect_seq);
#elif defined(PROBE_ANON_EXCLUSIVE)
	return PageAnonExclusive(page);
#elif defined(PROBE_EXEC_STATE)
	return rcu_access_pointer(current->exec_state)->dumpable == TASK_DUMPABLE_OWNER;
#elif defined(PROBE_FAST_ONLY)
	return get_user_pages_fast_only(0, 1, 0, &page);
#elif defined(PROBE_FOLL_NOFAULT)
	return FOLL_NOFAULT;
#elif defined(PROBE_GET_DUMPABLE)
	return get_dumpable(vma->vm_mm) == SUID_DUMP_USER;
#elif defined(PROBE_MEMALLOC_PIN)
	return memalloc_pin_save();
#elif defined(PROBE_NAMESPACE_TOKEN)
	MODULE_IMPORT_NS(MRWATCH);
#elif defined(PROBE_PAGE_TYPE_KMEMCG)
	return PageKmemcg(page);
#elif defined(PROBE_STREAM_OPEN)
	return stream_open(NULL, NULL);
#elif defined(PROBE_VM_FLAGS_MOD)
	vm_flags_mod(vma, VM_IO, VM_MAYWRITE);
#endif
	return 0;
}
