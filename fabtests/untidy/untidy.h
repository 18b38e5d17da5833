/* untidy.h: the API rig, and a way to keep a test for the long form. */
#ifndef RS_UNTIDY_UNTIDY_H
#define RS_UNTIDY_UNTIDY_H

#include "../api/rig/rig.h"

static inline bool rs_untidy_is_long(void)
{
	const char *value = getenv("RIPSTOP_TEST_LONG");

	return value && *value;
}

/* For RS_TEST_ON(): a test that has to wait for seconds. */
#define RS_IF_LONG(links) (rs_untidy_is_long() ? (links) : 0)

#endif
