/* plugged.c: gives the provider that is linked with the mock a device, as budget.sh expects it. */
#include "../mock/mock.h"

__attribute__((constructor)) static void plug(void)
{
	mock_add(
		&(struct mock_traits){ .name = "mock0", .interface = "a0", .address = "10.1.0.1" });
}
