// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/mrwatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "module.h"
#include "process.h"

#define PARAMETERS "/sys/module/mrwatch/parameters/"
#define UNLOAD_TRIES 1000

static bool is_test_build(void)
{
	return !access(PARAMETERS "mute", F_OK);
}

static const char *build_folder(bool test)
{
	return getenv(test ? "MRW_TEST_MODULE_DIR" : "MRW_MODULE_DIR");
}

static int load(const char *folder, const char *name)
{
	char path[PATH_MAX];
	int fd, err;

	if (!folder)
		return -ENOENT;
	snprintf(path, sizeof(path), "%s/%s.ko", folder, name);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	err = syscall(SYS_finit_module, fd, "", 0) && errno != EEXIST ? -errno : 0;
	close(fd);
	return err;
}

/* The references of a process that has just exited may take a moment to go. */
static int unload(const char *name)
{
	for (int i = 0; i < UNLOAD_TRIES; i++) {
		if (!syscall(SYS_delete_module, name, O_NONBLOCK) || errno == ENOENT)
			return 0;
		if (errno != EWOULDBLOCK)
			return -errno;
		usleep(10000);
	}
	return -EBUSY;
}

static int use_build(bool test)
{
	const char *folder = build_folder(test);
	int err;

	if (!access("/sys/module/mrwatch", F_OK) && is_test_build() == test)
		return 0;
	if (!folder)
		return -ENOENT;
	err = unload("mrwatch_kdreg2") ?: unload("mrwatch") ?: load(folder, "mrwatch");
	if (err)
		return err;
	return chmod(MRWATCH_DEVICE_PATH, 0666) ? -errno : 0;
}

int module_use_test_build(void)
{
	return use_build(true);
}

int module_use_plain_build(void)
{
	return use_build(false);
}

int module_load(const char *name)
{
	return load(build_folder(is_test_build()), name);
}

int module_set_parameter(const char *name, long value)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), PARAMETERS "%s", name);
	return write_text(path, "%ld", value);
}

int module_mute(bool mute)
{
	return module_set_parameter("mute", mute);
}
