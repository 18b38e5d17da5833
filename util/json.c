/* json.c: the few things that the reports need on top of jansson. */
#include "json.h"

#include <stdlib.h>
#include <string.h>

#include "screen.h"
#include "text.h"

static void *allocate(size_t size)
{
	return rs_reallocate(NULL, 1, size);
}

void rs_json_prepare(void)
{
	json_set_alloc_funcs(allocate, free);
}

static json_t *escape_high_bytes(const char *text)
{
	char *escaped = rs_allocate(strlen(text) + 1, strlen("\\xNN"));
	json_t *string;

	for (char *end = escaped; *text; text++) {
		if (*text & 0x80)
			end += snprintf(end, sizeof("\\xNN"), "\\x%02x", (unsigned char)*text);
		else
			*end++ = *text;
	}
	string = json_string(escaped);
	free(escaped);
	return string;
}

json_t *rs_json_text(const char *text)
{
	if (!text)
		return json_null();
	return json_string(text) ?: escape_high_bytes(text);
}

json_t *rs_json_format_list(const char *format, va_list arguments)
{
	char *text = rs_text_format_list(format, arguments);
	json_t *string = rs_json_text(text);

	free(text);
	return string;
}

json_t *rs_json_format(const char *format, ...)
{
	va_list arguments;
	json_t *string;

	va_start(arguments, format);
	string = rs_json_format_list(format, arguments);
	va_end(arguments);
	return string;
}

json_t *rs_json_known(uint64_t number)
{
	return number ? json_integer((json_int_t)number) : json_null();
}

const char *rs_json_get_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

uint64_t rs_json_get_number(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

bool rs_json_get_flag(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

bool rs_json_is(const json_t *object, const char *key, const char *value)
{
	return !strcmp(rs_json_get_text(object, key), value);
}

void rs_json_print(json_t *report)
{
	rs_screen_clear_progress();
	json_dumpf(report, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
	putchar('\n');
	json_decref(report);
}
