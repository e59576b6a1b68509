// SPDX-License-Identifier: GPL-2.0-only
/* Echoes its input: a program that is known to have started, and that waits to be examined. */
#include <unistd.h>

int main(void)
{
	char byte;

	while (read(STDIN_FILENO, &byte, 1) == 1 && write(STDOUT_FILENO, &byte, 1) == 1)
		;
	return 0;
}
