/* SPDX-License-Identifier: MIT */
/* A few lines that sum up the ranks of one job on this node. */
#ifndef TOOLS_SUMMARY_H
#define TOOLS_SUMMARY_H

#include <stdio.h>

#include "records.h"

/* @job is the batch system's id, with or without its ".server", or a value of MRWATCH_JOB. */
bool record_is_of_job(const struct record *record, const char *job);

/*
 * Print the summary of @job, with @prefix before each line. Returns false, and prints nothing, if
 * no record belongs to that job.
 */
bool print_summary(FILE *to, const char *prefix, const struct records *records, const char *job);

#endif /* TOOLS_SUMMARY_H */
