/* record.c: a buffer that grows, and the spelling of values. */
#include "status/record.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "status/protocol.h"

#define FIRST_SIZE 4096
#define WHOLE_END "\nend truncated=false\n"
#define CUT_END "\nend truncated=true\n"

static bool make_room(struct rs_records *records, size_t length)
{
	size_t size = rs_max(records->size, FIRST_SIZE);
	char *grown;

	while (size < records->length + length + sizeof(WHOLE_END))
		size *= 2;
	if (size == records->size)
		return true;
	grown = size <= RS_STATUS_ANSWER_LIMIT ? realloc(records->bytes, size) : NULL;
	if (!grown)
		return false;
	records->bytes = grown;
	records->size = size;
	return true;
}

static void put(struct rs_records *records, const char *bytes, size_t length)
{
	if (records->full)
		return;
	records->full = !make_room(records, length);
	if (records->full) {
		records->length = records->begun;
		return;
	}
	memcpy(records->bytes + records->length, bytes, length);
	records->length += length;
}

static void put_field(struct rs_records *records, const char *name, const char *value)
{
	put(records, " ", 1);
	put(records, name, strlen(name));
	put(records, "=", 1);
	put(records, value, strlen(value));
}

void rs_record_begin(struct rs_records *records, const char *type)
{
	records->begun = records->length;
	if (records->length)
		put(records, "\n", 1);
	put(records, type, strlen(type));
}

void rs_record_number(struct rs_records *records, const char *name, uint64_t number)
{
	char digits[24];

	snprintf(digits, sizeof(digits), "%" PRIu64, number);
	put_field(records, name, digits);
}

void rs_record_flag(struct rs_records *records, const char *name, bool flag)
{
	put_field(records, name, flag ? "true" : "false");
}

void rs_record_text(struct rs_records *records, const char *name, const char *text)
{
	if (!text || !*text)
		return;
	put_field(records, name, "\"");
	for (; *text; text++) {
		unsigned char byte = *text;
		char escape[sizeof("%XX")];

		if (byte > ' ' && byte <= '~' && byte != '%')
			put(records, text, 1);
		else
			put(records, escape, snprintf(escape, sizeof(escape), "%%%02x", byte));
	}
}

void rs_record_ip(struct rs_records *records, const char *name, const struct rs_ip *ip)
{
	char text[RS_IP_TEXT_SIZE];

	if (!rs_ip_is_unspecified(ip))
		rs_record_text(records, name, rs_ip_format(ip, text));
}

void rs_record_bits(struct rs_records *records, const char *name, uint64_t bits, int digits)
{
	char text[24];

	snprintf(text, sizeof(text), "\"%0*" PRIx64, digits, bits);
	put_field(records, name, text);
}

void rs_records_finish(struct rs_records *records)
{
	const char *end = records->full ? CUT_END : WHOLE_END;

	if (!records->bytes)
		return;
	memcpy(records->bytes + records->length, end, strlen(end));
	records->length += strlen(end);
}
