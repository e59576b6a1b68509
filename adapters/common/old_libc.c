// SPDX-License-Identifier: MIT
/*
 * A preload built on the host must run on the glibc of a container, as old as 2.28. So it is
 * linked without symbol versions (see adapters.mk), and brings the few functions that newer
 * headers ask for under names which that glibc lacks.
 */
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* No header declares these here, since <sys/stat.h> and <stdlib.h> would rename them. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

int fstatat(int folder, const char *path, struct stat *status, int flags)
{
	return syscall(SYS_newfstatat, folder, path, status, flags);
}

int stat(const char *path, struct stat *status)
{
	return fstatat(AT_FDCWD, path, status, 0);
}

int fstat(int fd, struct stat *status)
{
	return fstatat(fd, "", status, AT_EMPTY_PATH);
}

/* The C23 versions differ only in accepting the prefix "0b", so the older ones will do. */
#define WITHOUT_C23(type, name)                                      \
	type name(const char *text, char **end, int base);           \
	type __isoc23_##name(const char *text, char **end, int base) \
	{                                                            \
		return name(text, end, base);                        \
	}

WITHOUT_C23(long, strtol)
WITHOUT_C23(unsigned long, strtoul)
WITHOUT_C23(long long, strtoll)
WITHOUT_C23(unsigned long long, strtoull)

int __isoc99_vsscanf(const char *text, const char *fmt, __builtin_va_list args);

int __isoc23_sscanf(const char *text, const char *fmt, ...)
{
	__builtin_va_list args;
	int count;

	__builtin_va_start(args, fmt);
	count = __isoc99_vsscanf(text, fmt, args);
	__builtin_va_end(args);
	return count;
}
