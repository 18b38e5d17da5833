/*
 * json.h: reports for programs, through jansson. Lack of memory ends the command, so jansson's
 * results need no checks.
 */
#ifndef RS_UTIL_JSON_H
#define RS_UTIL_JSON_H

#include <jansson.h>

#include "base/compiler.h"

/* Called once, by main(). */
void rs_json_prepare(void);

/*
 * A string from outside, for json_pack()'s "o". jansson refuses what is not UTF-8: in such a text
 * each byte above 127 is written as the four characters \xNN. NULL gives null.
 */
json_t *rs_json_text(const char *text);
json_t *rs_json_format(const char *format, ...) RS_PRINTF(1);
json_t *rs_json_format_list(const char *format, va_list arguments);

/* @number, or null if it is 0, for a quantity that may be unknown. */
json_t *rs_json_known(uint64_t number);

/* The member @key of @object, or "" or 0 if it has none of that type. */
const char *rs_json_get_text(const json_t *object, const char *key);
uint64_t rs_json_get_number(const json_t *object, const char *key);
bool rs_json_get_flag(const json_t *object, const char *key);

/* Whether the text @key of @object is @value. */
bool rs_json_is(const json_t *object, const char *key, const char *value);

/* NOLINTBEGIN(bugprone-macro-parentheses): @item is declared, not evaluated */
/* Visits the items of the array @key of @object. There are none if it has no such array. */
#define rs_json_each(item, object, key)                                                   \
	for (size_t item##_index = 0, item##_on = 1; item##_on; item##_on = 0)            \
		for (json_t * item;                                                       \
		     (item = json_array_get(json_object_get(object, key), item##_index)); \
		     item##_index++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Prints @report on stdout, in ASCII, and drops the reference. */
void rs_json_print(json_t *report);

#endif
