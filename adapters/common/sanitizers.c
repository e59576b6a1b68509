// SPDX-License-Identifier: MIT
/* Lets a program that is built with AddressSanitizer start behind a preload. */
#include <mrwatch/base.h>

#include "preload.h"

/* "mrwatch run" also puts this option in ASAN_OPTIONS, but a job may overwrite that variable. */
MRW_API const char *__asan_default_options(void);

const char *__asan_default_options(void)
{
	return ASAN_OPTION;
}
