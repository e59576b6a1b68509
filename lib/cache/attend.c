// SPDX-License-Identifier: MIT
/*
 * Starting a reaper that the program did not ask for, and stopping that reaper when the program
 * sets a dereg hook.
 */
#include "base/cause.h"
#include "base/log.h"
#include "cache/attend.h"

void mrw_attend(struct mrw_cache *cache)
{
	int fd = mrw_device_fd(&cache->watches.device), err = 0;

	if (mrw_is_attended(cache) || !load_relaxed(&cache->may_start_reaper) || fd < 0)
		return;
	pthread_mutex_lock(&cache->attend_lock);
	if (!mrw_reaper_runs(&cache->reaper) && !cache->hook.fn)
		err = mrw_reaper_start(&cache->reaper, fd, true);
	pthread_mutex_unlock(&cache->attend_lock);
	if (!err)
		return;
	/* Do not try again. The cache stays within the lower limit of an unattended cache. */
	store_relaxed(&cache->may_start_reaper, false);
	mrw_log(MRW_LOG_WARN,
		"cannot start the thread that releases freed memory (%s), so less is cached; "
		"raise the limit on threads or open files",
		mrw_error_text(err));
}

int mrw_cache_set_dereg_hook(struct mrw_cache *cache, mrw_dereg_fn fn, void *arg)
{
	int err = mrw_check_cache(cache);

	if (err)
		return err;
	pthread_mutex_lock(&cache->attend_lock);
	if (fn && cache->reaper.unasked)
		mrw_reaper_stop(&cache->reaper);
	mrw_lock(&cache->lock);
	cache->hook = (struct mrw_dereg_hook){ fn, arg };
	mrw_unlock(&cache->lock);
	pthread_mutex_unlock(&cache->attend_lock);
	return 0;
}
