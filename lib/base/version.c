// SPDX-License-Identifier: MIT
/* mrw_version(), which reports the version of the library that is loaded. */
#include <mrwatch/base.h>

const char *mrw_version(void)
{
	return MRW_VERSION_STRING;
}
