/* SPDX-License-Identifier: MIT */
/* Finding the folder that holds the preload and the audit library. */
#ifndef TOOLS_ADAPTER_FOLDER_H
#define TOOLS_ADAPTER_FOLDER_H

#include <limits.h>
#include <stdbool.h>

/*
 * Set @folder to the one that MRWATCH_ADAPTER_DIR names or, if that is unset, to the library folder
 * beside this executable that contains @file. Returns false if there is no such folder.
 */
bool locate_adapter_folder(const char *file, char folder[PATH_MAX]);

#endif /* TOOLS_ADAPTER_FOLDER_H */
