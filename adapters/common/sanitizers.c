// SPDX-License-Identifier: MIT
/* Lets a program that is built with AddressSanitizer start behind a preload. */
#include <mrwatch/base.h>

#include "preload.h"

/* For a job that replaces the ASAN_OPTIONS which "mrwatch run" has set. */
MRW_API const char *__asan_default_options(void);

const char *__asan_default_options(void)
{
	return ASAN_OPTION;
}
