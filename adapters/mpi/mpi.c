// SPDX-License-Identifier: MIT
/*
 * Calls catch_up() before each MPI or OpenSHMEM function that takes a buffer or starts a transfer.
 * That protects caches whose own look-ups we cannot intercept. The functions are recognised by name
 * alone, so neither the MPI's binary interface nor the language matters.
 */
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "common/stack.h"
#include "entries/entries.h"
#include "preload.h"

static bool is_transfer(const char *name)
{
	/* A few harmless calls match as well, such as MPI_Get_count(). */
	static const char *const stems[] = {
		"send",		"recv",	     "put",	  "get",	"accumulate",
		"fetch",	"swap",	     "bcast",	  "broadcast",	"gather",
		"collect",	"scatter",   "alltoall",  "reduce",	"to_all",
		"scan",		"start",     "pready",	  "win_create", "win_attach",
		"win_allocate", "alloc_mem", "file_read", "file_write", "file_iread",
		"file_iwrite",
	};

	/* Profilers call PMPI_Send(), and Fortran programs mpi_send_(). */
	name += *name == 'P' || *name == 'p';
	if ((*name | ' ') != 'm' && *name != 's')
		return false;
	if (strncasecmp(name, "mpi_", 4) != 0 && strncasecmp(name, "mpix_", 5) != 0 &&
	    strncmp(name, "shmem_", 6) != 0 && strncmp(name, "shmemx_", 7) != 0)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(stems); i++)
		if (strcasestr(name, stems[i]))
			return true;
	return false;
}

static void note_mpi(void)
{
	store_relaxed(&calls_mpi, true);
}

CATCH_UP_BEFORE(mpi, is_transfer, note_mpi);

/* Warn if spawned ranks will lack the preload. They get the launcher's environment, not ours. */
static int spawn(WORDS)
{
	typeof(spawn) *real = THIS_ENTRY->real;
	bool for_node = mrw_log_for_node(true);

	if (secure_getenv(IN_RANK_VARIABLE))
		mrw_log(MRW_LOG_WARN,
			"the ranks that MPI_Comm_spawn starts are not protected; put 'mrwatch run' "
			"around the launcher, as in 'mrwatch run -- mpirun ./app'");
	mrw_log_for_node(for_node);
	return real(PASS_WORDS);
}
WRAP(MPI_Comm_spawn, spawn);
WRAP(MPI_Comm_spawn_multiple, spawn);
WRAP(PMPI_Comm_spawn, spawn);
WRAP(PMPI_Comm_spawn_multiple, spawn);
