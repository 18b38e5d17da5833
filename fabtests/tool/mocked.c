/* mocked.c: gives the command that is linked with the mock its RDMA device and its speeds. */
#include <stdio.h>
#include <stdlib.h>

#include "../mock/mock.h"

/* MOCK_RDMA puts mock0 on data1, with that address. */
__attribute__((constructor)) static void plug(void)
{
	const char *address = getenv("MOCK_RDMA");

	if (address)
		mock_add(&(struct mock_traits){
			.name = "mock0", .interface = "data1", .address = address });
}

uint64_t __wrap_rs_probe_speed(int fd, const char *name);

/* MOCK_SPEED_data1 and the like are in Mbit/s. */
uint64_t __wrap_rs_probe_speed(int fd, const char *name)
{
	char variable[64];

	snprintf(variable, sizeof(variable), "MOCK_SPEED_%s", name);
	return strtoull(getenv(variable) ?: "10000", NULL, 10) * 1000000;
}
