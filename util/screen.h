/* screen.h: text for a terminal: names from outside made harmless, colour, and progress. */
#ifndef RS_UTIL_SCREEN_H
#define RS_UTIL_SCREEN_H

#include <stdarg.h>

#include "base/compiler.h"

enum rs_tone {
	RS_TONE_PLAIN,
	RS_TONE_GOOD,
	RS_TONE_WARNING,
	RS_TONE_BAD,
	RS_TONE_FAINT,
	RS_TONE_HEADING,
};

/*
 * Returns the text, for the caller to free, with \xNN for each byte that the user's locale does not
 * print: controls, line ends, marks that turn the text round, and what is no character at all.
 */
char *rs_screen_format(const char *format, va_list arguments);

/* How many columns @escaped takes. */
size_t rs_screen_width(const char *escaped);

/*
 * Both print on stdout, escaped as a whole, so a line end cannot be a part of the text. The tone is
 * a colour only on a terminal, and not under NO_COLOR or TERM=dumb.
 */
void rs_screen_print(enum rs_tone tone, const char *format, ...) RS_PRINTF(2);
void rs_screen_line(enum rs_tone tone, const char *format, ...) RS_PRINTF(2);

/*
 * Says how far long work has come, in one line of stderr that the next takes the place of. It shows
 * only on a terminal, and not after --quiet. Printing through this file clears it.
 */
void rs_screen_progress(const char *format, ...) RS_PRINTF(1);
void rs_screen_clear_progress(void);

/* One escaped line on stderr about something that does not stop the job. */
void rs_note(const char *format, ...) RS_PRINTF(1);

/* From now on there is no note, and no progress. */
void rs_note_silence(void);

/* Ends the command with @status, and one escaped line on stderr. */
_Noreturn void rs_fail(int status, const char *format, ...) RS_PRINTF(2);

/* Flushes stdout and returns @status, but exits if any output was lost. */
int rs_screen_finish(int status);

#endif
