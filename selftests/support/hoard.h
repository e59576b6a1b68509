/* SPDX-License-Identifier: GPL-2.0-only */
/* Every way in which a process can make the modules hold kernel memory. */
#ifndef SUPPORT_HOARD_H
#define SUPPORT_HOARD_H

#include <stddef.h>

/*
 * Each takes up to @most of one thing, and keeps them until the process ends. It returns how many
 * it got before the user's cap refused. Any other failure ends the process.
 */
long hoard_watches(long most);
long hoard_traced_watches(long most);
long hoard_frame_records(long most);
long hoard_regions(long most);
long hoard_unread_events(long most);
long hoard_rings(long most);
long hoard_open_files(long most);
long hoard_open_kdreg2_files(long most);
long hoard_word_pages(long most);
long hoard_kdreg2_word_pages(long most);

#endif /* SUPPORT_HOARD_H */
