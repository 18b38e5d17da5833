/* mocked.c: gives the command that is linked with the mock its RDMA device. */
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
