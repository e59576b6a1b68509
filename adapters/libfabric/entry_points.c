// SPDX-License-Identifier: MIT
/* The preload's wrappers for fi_fabric() and fi_open(). */
#include <string.h>

#include <rdma/fi_ext.h>

#include "entries/entries.h"
#include "libfabric/libfabric.h"
#include "registrations/registrations.h"

MRW_EXPORTED_DATA const struct libfabric_calls mrw_preload_libfabric = { attach_on_request,
									 note_fabric };

static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	typeof(fi_fabric) *real = THIS_ENTRY->real;
	int err = real(attr, fabric, context);

	/* If @real is libmrwatch-libfabric's fi_fabric(), it has called note_fabric() already. */
	if (!err && BESIDE(real, fi_version))
		note_fabric(real, attr->prov_name ?: "", *fabric);
	return err;
}
WRAP(fi_fabric, open_fabric);

static int close_nothing(struct fid *fid)
{
	return 0;
}

/* Open MPI's hooks report ranges here. We use them only to count rescues. */
static void hear_of_release(struct fid_mem_monitor *monitor, const void *addr, size_t len)
{
	note_heard(MRW_STACK_LIBFABRIC, addr, len);
}

static int accept_monitor(struct fid *cache, struct fid *fid, uint64_t flags)
{
	static struct fi_ops_mem_notify notify = { sizeof(notify), hear_of_release };

	if (flags || fid->fclass != FI_CLASS_MEM_MONITOR)
		return -FI_EINVAL;
	fid->ops = cache->ops;
	container_of(fid, struct fid_mem_monitor, fid)->import_ops = &notify;
	stack_counts_rescues(LIBFABRIC);
	return 0;
}

/*
 * Open MPI imports a monitor of its own into libfabric before it opens a fabric, and only the first
 * import takes effect. Our monitor sees every change that Open MPI's would, so we import ours first
 * and give Open MPI a dummy object on which its import succeeds. If its import failed, Open MPI
 * would turn off its hooks, which other caches may need.
 */
static int open_object(uint32_t version, const char *name, void *attr, size_t attr_len,
		       uint64_t flags, struct fid **fid, void *context)
{
	static struct fi_ops ops = { .size = sizeof(ops),
				     .close = close_nothing,
				     .bind = accept_monitor };
	static struct fid cache = { .fclass = FI_CLASS_MR_CACHE, .ops = &ops };
	const struct entry *entry = THIS_ENTRY;

	if (!name || strcmp(name, "mr_cache") != 0 || !BESIDE(entry->real, fi_version) ||
	    !find_beside(entry->caller, OPEN_MPI_IMPORTS) || !attach_if_possible(entry->real))
		return REAL(entry, fi_open)(version, name, attr, attr_len, flags, fid, context);
	*fid = &cache;
	return 0;
}
WRAP(fi_open, open_object);
