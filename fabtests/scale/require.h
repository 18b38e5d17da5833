/* require.h: checks that end the program. */
#ifndef RS_SCALE_REQUIRE_H
#define RS_SCALE_REQUIRE_H

#include <err.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <sys/types.h>

#define RS_REQUIRE(condition) \
	((condition)          \
		 ? (void)0    \
		 : errx(EXIT_FAILURE, "%s:%d: %s does not hold", __FILE__, __LINE__, #condition))

/* For a call that returns 0 or a negative FI_* code. */
#define RS_OK(call) rs_require_success(call, #call)

static inline void rs_require_success(ssize_t result, const char *call)
{
	if (result)
		errx(EXIT_FAILURE, "%s: %s", call, fi_strerror((int)-result));
}

static inline void *rs_require_memory(size_t count, size_t size)
{
	void *memory = calloc(count ?: 1, size ?: 1);

	RS_REQUIRE(memory);
	return memory;
}

static inline size_t rs_require_number(const char *text)
{
	char *end;
	unsigned long number = strtoul(text, &end, 10);

	if (*text < '0' || *text > '9' || *end || number > 100000000)
		errx(2, "'%s' is not a number from 0 to 100000000", text);
	return number;
}

#endif
