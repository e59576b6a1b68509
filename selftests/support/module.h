/* SPDX-License-Identifier: GPL-2.0-only */
/* Swapping builds of the module. Needs root, and nobody may have the device open. */
#ifndef SUPPORT_MODULE_H
#define SUPPORT_MODULE_H

#include <stdbool.h>

/* From $MRW_TEST_MODULE_DIR, unless it is loaded already. -ENOENT if that is not set. */
int module_use_test_build(void);
/* From $MRW_MODULE_DIR, likewise. */
int module_use_plain_build(void);
/* Adds NAME.ko, such as "mrwatch_kdreg2", from the same build as the loaded mrwatch.ko. */
int module_load(const char *name);

int module_set_parameter(const char *name, long value);
/* Test build only: report no mapping change. */
int module_mute(bool mute);

#endif /* SUPPORT_MODULE_H */
