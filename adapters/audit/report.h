/* SPDX-License-Identifier: MIT */
/* Reporting each place once, summing up at exit, and setting the exit status. */
#ifndef ADAPTERS_AUDIT_REPORT_H
#define ADAPTERS_AUDIT_REPORT_H

#include "audit/keys.h"

struct finding;

/* Call these with no lock held. Under --stop, report_finding() ends the process. */
void report_finding(const struct finding *finding);
void report_blind_spot(enum blind_spot spot);

#endif /* ADAPTERS_AUDIT_REPORT_H */
