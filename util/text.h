/* text.h: strings, and lists within a string. Lack of memory ends the command. */
#ifndef RS_UTIL_TEXT_H
#define RS_UTIL_TEXT_H

#include <stdarg.h>
#include <stdio.h>

#include "base/compiler.h"

/* As calloc() and reallocarray(), but they never return NULL. */
void *rs_allocate(size_t count, size_t size) __attribute__((returns_nonnull));
void *rs_reallocate(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));

/* Returns a string that the caller frees. */
char *rs_text_format(const char *format, ...) RS_PRINTF(1);
char *rs_text_format_list(const char *format, va_list arguments);

/* Returns what follows @prefix in @text, or NULL if @text does not begin with it. */
const char *rs_text_after(const char *text, const char *prefix);

/* Writes @before, and then @word in quotes for a POSIX shell. */
void rs_text_quote(FILE *stream, const char *before, const char *word);

/* A list is items with @separator between them. Empty items do not count, and NULL has none. */
bool rs_items_have(const char *list, char separator, const char *item);

/* Whether every item of @list is in @allowed. */
bool rs_items_are_within(const char *list, char separator, const char *allowed);

/* Appends to *@list, which is NULL or allocated, those of @items that it lacks. */
void rs_items_extend(char **list, char separator, const char *items);

#endif
