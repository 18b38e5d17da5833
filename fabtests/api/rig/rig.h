/* rig.h: the one header that an API test includes. */
#ifndef RS_RIG_H
#define RS_RIG_H

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bytes.h"
#include "child.h"
#include "connection.h"
#include "operation.h"
#include "process.h"
#include "queue_pair.h"
#include "wait.h"

/* Runs the statement that follows once with a small @size and once with a large one. */
#define RS_EACH_SIZE(size) \
	for (size_t size = RS_SMALL; rs_size_note(size); (size) = (size) == RS_SMALL ? RS_LARGE : 0)

static inline bool rs_size_note(size_t size)
{
	rs_test_note(size ? "with %zu bytes" : "after the last size", size);
	return size;
}

/* A check that fails inside the rig names the line of the test that called it. */
#define rs_bytes_expect(...) RS_AT(rs_bytes_expect(__VA_ARGS__))
#define rs_bytes_expect_blank(...) RS_AT(rs_bytes_expect_blank(__VA_ARGS__))
#define rs_child_hear(...) RS_AT(rs_child_hear(__VA_ARGS__))
#define rs_child_introduce(...) RS_AT(rs_child_introduce(__VA_ARGS__))
#define rs_child_join(...) RS_AT(rs_child_join(__VA_ARGS__))
#define rs_child_meet(...) RS_AT(rs_child_meet(__VA_ARGS__))
#define rs_completion_expect(...) RS_AT(rs_completion_expect(__VA_ARGS__))
#define rs_completion_take(...) RS_AT(rs_completion_take(__VA_ARGS__))
#define rs_connection_accept(...) RS_AT(rs_connection_accept(__VA_ARGS__))
#define rs_connection_listen(...) RS_AT(rs_connection_listen(__VA_ARGS__))
#define rs_connection_make(...) RS_AT(rs_connection_make(__VA_ARGS__))
#define rs_connection_request(...) RS_AT(rs_connection_request(__VA_ARGS__))
#define rs_exchange(...) RS_AT(rs_exchange(__VA_ARGS__))
#define rs_expect_access(...) RS_AT(rs_expect_access(__VA_ARGS__))
#define rs_expect_arrival(...) RS_AT(rs_expect_arrival(__VA_ARGS__))
#define rs_expect_done(...) RS_AT(rs_expect_done(__VA_ARGS__))
#define rs_expect_error(...) RS_AT(rs_expect_error(__VA_ARGS__))
#define rs_expect_event(...) RS_AT(rs_expect_event(__VA_ARGS__))
#define rs_expect_event_error(...) RS_AT(rs_expect_event_error(__VA_ARGS__))
#define rs_expect_message(...) RS_AT(rs_expect_message(__VA_ARGS__))
#define rs_expect_next(...) RS_AT(rs_expect_next(__VA_ARGS__))
#define rs_expect_quiet(...) RS_AT(rs_expect_quiet(__VA_ARGS__))
#define rs_expect_refusal(...) RS_AT(rs_expect_refusal(__VA_ARGS__))
#define rs_node_close(...) RS_AT(rs_node_close(__VA_ARGS__))
#define rs_node_finish_all(...) RS_AT(rs_node_finish_all(__VA_ARGS__))
#define rs_node_insert(...) RS_AT(rs_node_insert(__VA_ARGS__))
#define rs_node_open(...) RS_AT(rs_node_open(__VA_ARGS__))
#define rs_node_open_disabled(...) RS_AT(rs_node_open_disabled(__VA_ARGS__))
#define rs_node_open_domain(...) RS_AT(rs_node_open_domain(__VA_ARGS__))
#define rs_read(...) RS_AT(rs_read(__VA_ARGS__))
#define rs_receive(...) RS_AT(rs_receive(__VA_ARGS__))
#define rs_region_open(...) RS_AT(rs_region_open(__VA_ARGS__))
#define rs_region_open_blank(...) RS_AT(rs_region_open_blank(__VA_ARGS__))
#define rs_region_open_window(...) RS_AT(rs_region_open_window(__VA_ARGS__))
#define rs_send(...) RS_AT(rs_send(__VA_ARGS__))
#define rs_write(...) RS_AT(rs_write(__VA_ARGS__))

#endif
