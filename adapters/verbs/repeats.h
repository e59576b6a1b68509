/* SPDX-License-Identifier: MIT */
/* The warning about buffers that are registered again and again. */
#ifndef ADAPTERS_VERBS_REPEATS_H
#define ADAPTERS_VERBS_REPEATS_H

#include "registrations/registrations.h"

/* Call this at each deregistration. If one range keeps coming back, it warns and says why. */
void note_repeat(const struct registration *registration);

#endif /* ADAPTERS_VERBS_REPEATS_H */
