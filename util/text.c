/* text.c: strings, and lists within a string. */
#include "text.h"

#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"

struct item {
	const char *start;
	size_t length;
};

static void *require_memory(void *memory)
{
	if (!memory)
		errx(RS_EXIT_FAILED, "out of memory");
	return memory;
}

void *rs_allocate(size_t count, size_t size)
{
	return require_memory(calloc(count ?: 1, size ?: 1));
}

void *rs_reallocate(void *memory, size_t count, size_t size)
{
	return require_memory(reallocarray(memory, count ?: 1, size ?: 1));
}

char *rs_text_format_list(const char *format, va_list arguments)
{
	char *text;

	return require_memory(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *rs_text_format(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = rs_text_format_list(format, arguments);
	va_end(arguments);
	return text;
}

const char *rs_text_after(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

void rs_text_quote(FILE *stream, const char *before, const char *word)
{
	fprintf(stream, "%s'", before);
	for (; *word; word++) {
		if (*word == '\'')
			fputs("'\\''", stream);
		else
			fputc(*word, stream);
	}
	fputc('\'', stream);
}

/* Moves @item, which starts as { list, 0 }, to the next one. Returns false at the end. */
static bool next_item(struct item *item, char separator)
{
	if (!item->start)
		return false;
	item->start += item->length;
	while (*item->start == separator)
		item->start++;
	item->length = strchrnul(item->start, separator) - item->start;
	return item->length;
}

static bool has_item(const char *list, char separator, struct item wanted)
{
	for (struct item item = { list, 0 }; next_item(&item, separator);) {
		if (item.length == wanted.length && !memcmp(item.start, wanted.start, item.length))
			return true;
	}
	return false;
}

bool rs_items_have(const char *list, char separator, const char *item)
{
	return has_item(list, separator, (struct item){ item, strlen(item) });
}

bool rs_items_are_within(const char *list, char separator, const char *allowed)
{
	for (struct item item = { list, 0 }; next_item(&item, separator);) {
		if (!has_item(allowed, separator, item))
			return false;
	}
	return true;
}

void rs_items_extend(char **list, char separator, const char *items)
{
	for (struct item item = { items, 0 }; next_item(&item, separator);) {
		int length = (int)item.length;
		char *old = *list;

		if (has_item(old, separator, item))
			continue;
		*list = old ? rs_text_format("%s%c%.*s", old, separator, length, item.start)
			    : rs_text_format("%.*s", length, item.start);
		free(old);
	}
}
