/* text.h: strings, lists within a string, and notes to the user. Lack of memory ends the command.
 */
#ifndef RS_UTIL_TEXT_H
#define RS_UTIL_TEXT_H

#include <stdarg.h>

#include "base/compiler.h"

/* As calloc() and reallocarray(), but they never return NULL. */
void *rs_allocate(size_t count, size_t size) __attribute__((returns_nonnull));
void *rs_reallocate(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));

/* Returns a string that the caller frees. */
char *rs_text_format(const char *format, ...) RS_PRINTF(1);
char *rs_text_format_list(const char *format, va_list arguments);

/* Returns what follows @prefix in @text, or NULL if @text does not begin with it. */
const char *rs_text_after(const char *text, const char *prefix);

/* A list is items with @separator between them. Empty items do not count, and NULL has none. */
bool rs_items_have(const char *list, char separator, const char *item);

/* Whether every item of @list is in @allowed. */
bool rs_items_are_within(const char *list, char separator, const char *allowed);

/* Appends to *@list, which is NULL or allocated, those of @items that it lacks. */
void rs_items_extend(char **list, char separator, const char *items);

/* One escaped line on stderr about something that does not stop the job. */
void rs_note(const char *format, ...) RS_PRINTF(1);
void rs_note_silence(void);
bool rs_note_is_silenced(void);

#endif
