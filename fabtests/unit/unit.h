/* unit.h: cmocka, and what the unit tests share. */
#ifndef RS_UNIT_UNIT_H
#define RS_UNIT_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/address.h"

/* A test between its file's set_up() and tear_down(). */
#define fixture_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

/* Adds to the string in the array @text. */
#define append_text(text, ...) \
	snprintf((text) + strlen(text), sizeof(text) - strlen(text), __VA_ARGS__)

/* qemu-user does not pass on SIOCETHTOOL, MADV_REMOVE, or the whole answer to SO_MEMINFO. */
static inline void skip_if_emulated(void)
{
	if (getenv("RIPSTOP_TEST_EMULATED"))
		skip();
}

/* The same numbers in every run. */
static inline uint64_t random_below(uint64_t bound)
{
	static unsigned short state[3] = { 1, 2, 3 };

	return (uint64_t)nrand48(state) % bound;
}

static inline struct rs_subnet subnet_of(const char *text)
{
	struct rs_subnet subnet = { 0 };

	if (!rs_subnet_parse(text, &subnet))
		fail_msg("%s is no subnet", text);
	return subnet;
}

static inline struct rs_ip ip_of(const char *text)
{
	return subnet_of(text).ip;
}

#endif
