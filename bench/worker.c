// SPDX-License-Identifier: MIT
/*
 * Sets one workload up, and then runs a round for each line of input, which
 * gives the number of operations. So measure.py can let the workers take turns.
 */
#include <stdio.h>
#include <string.h>

#include "bench.h"

static const struct workload *find_workload(const char *name)
{
	for (const struct workload *workload = workloads; workload->name; workload++)
		if (!strcmp(workload->name, name))
			return workload;
	errx(2, "no workload is named %s", name);
}

int main(int argc, char **argv)
{
	const struct workload *workload;
	size_t operations;

	if (argc == 2 && !strcmp(argv[1], "--version")) {
		puts(worker_version());
		return 0;
	}
	use_adapter = argc == 3 && !strcmp(argv[1], "--adapter");
	if (argc != 2 + use_adapter)
		errx(2, "usage: %s --version | [--adapter] WORKLOAD", argv[0]);

	workload = find_workload(argv[argc - 1]);
	workload->set_up(workload);
	setlinebuf(stdout);
	puts("ready");
	while (scanf("%zu", &operations) == 1 && operations) {
		struct sample sample = workload->round(workload, operations);

		printf("%f %f\n", sample.total, sample.loop);
	}
	return 0;
}
