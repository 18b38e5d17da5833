/* distance.c: prints how far apart the benchmark's cores are, for programs that cannot tell. */
#include <err.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "measure.h"

int main(void)
{
	pid_t child = fork();
	double distance;

	if (child < 0)
		err(1, "fork");
	rs_measure.rank = !child;
	rs_measure_pin(rs_measure.rank);
	distance = rs_measure_distance();
	if (child && waitpid(child, NULL, 0) == child)
		printf("%.0f\n", distance);
	return 0;
}
