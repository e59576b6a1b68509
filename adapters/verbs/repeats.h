/* SPDX-License-Identifier: MIT */
/* The line for buffers that are registered again and again. */
#ifndef ADAPTERS_VERBS_REPEATS_H
#define ADAPTERS_VERBS_REPEATS_H

#include "registrations/registrations.h"

/* It has been deregistered. When that keeps happening to one range, a line says why. */
void note_repeat(const struct registration *registration);

#endif /* ADAPTERS_VERBS_REPEATS_H */
