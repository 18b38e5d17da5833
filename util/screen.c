/* screen.c: escaping, colour, notes and the progress line. */
#include "screen.h"

#include <err.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "command.h"
#include "text.h"

#define ESCAPE_LENGTH (sizeof("\\xNN") - 1)
#define CLEAR_LINE "\r\033[K"

static const char *const colours[] = {
	[RS_TONE_GOOD] = "32", [RS_TONE_WARNING] = "33", [RS_TONE_BAD] = "1;31",
	[RS_TONE_FAINT] = "2", [RS_TONE_HEADING] = "1",
};

static bool progress_shown, silent;

/* The process stays in the C locale, in which settings and numbers are read and written. */
static locale_t enter_user_locale(void)
{
	static locale_t user;

	if (!user)
		user = newlocale(LC_CTYPE_MASK, "", NULL) ?: LC_GLOBAL_LOCALE;
	return uselocale(user);
}

/* The C library gives these a width of 0, but they hide or reorder what follows. */
static bool is_invisible(wchar_t character)
{
	return character == 0x061c || (character >= 0x200b && character <= 0x200f) ||
	       (character >= 0x2028 && character <= 0x202e) ||
	       (character >= 0x2060 && character <= 0x206f) || character == 0xfeff;
}

/* Returns the bytes of the first character of @text, or 0 if it must be escaped. */
static size_t measure(const char *text, size_t *width)
{
	mbstate_t state = { 0 };
	wchar_t character;
	size_t length = mbrtowc(&character, text, strnlen(text, MB_CUR_MAX), &state);

	if (length > MB_CUR_MAX || is_invisible(character) || wcwidth(character) < 0)
		return 0;
	*width += wcwidth(character);
	return length;
}

static char *escape(const char *text)
{
	char *escaped = rs_allocate(strlen(text) + 1, ESCAPE_LENGTH);
	locale_t before = enter_user_locale();
	size_t width = 0;

	for (char *end = escaped; *text;) {
		size_t length = measure(text, &width);

		if (length)
			end = mempcpy(end, text, length);
		else
			end += snprintf(end, ESCAPE_LENGTH + 1, "\\x%02x", (unsigned char)*text);
		text += length ?: 1;
	}
	uselocale(before);
	return escaped;
}

size_t rs_screen_width(const char *escaped)
{
	locale_t before = enter_user_locale();
	size_t width = 0;

	while (*escaped)
		escaped += measure(escaped, &width) ?: 1;
	uselocale(before);
	return width;
}

char *rs_screen_format(const char *format, va_list arguments)
{
	char *text = rs_text_format_list(format, arguments);
	char *escaped = escape(text);

	free(text);
	return escaped;
}

static bool is_terminal(int descriptor)
{
	return isatty(descriptor) && strcmp(getenv("TERM") ?: "dumb", "dumb") != 0;
}

static void print(enum rs_tone tone, const char *format, va_list arguments)
{
	char *text = rs_screen_format(format, arguments);

	rs_screen_clear_progress();
	if (colours[tone] && *text && !*(getenv("NO_COLOR") ?: "") && is_terminal(STDOUT_FILENO))
		printf("\033[%sm%s\033[0m", colours[tone], text);
	else
		fputs(text, stdout);
	free(text);
}

void rs_screen_print(enum rs_tone tone, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print(tone, format, arguments);
	va_end(arguments);
}

void rs_screen_line(enum rs_tone tone, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print(tone, format, arguments);
	va_end(arguments);
	putchar('\n');
}

void rs_screen_progress(const char *format, ...)
{
	struct winsize window = { 0 };
	va_list arguments;
	char *text;

	if (silent || !is_terminal(STDERR_FILENO))
		return;
	va_start(arguments, format);
	text = rs_screen_format(format, arguments);
	va_end(arguments);

	/* A line that wraps could not be cleared. */
	ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
	fflush(stdout);
	fprintf(stderr, CLEAR_LINE "%.*s", (window.ws_col ?: 80) - 1, text);
	progress_shown = true;
	free(text);
}

void rs_screen_clear_progress(void)
{
	if (progress_shown)
		fputs(CLEAR_LINE, stderr);
	progress_shown = false;
}

void rs_note(const char *format, ...)
{
	va_list arguments;
	char *escaped;

	if (silent)
		return;
	va_start(arguments, format);
	escaped = rs_screen_format(format, arguments);
	va_end(arguments);
	rs_screen_clear_progress();
	warnx("%s", escaped);
	free(escaped);
}

void rs_note_silence(void)
{
	silent = true;
}

void rs_fail(int status, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = rs_screen_format(format, arguments);
	va_end(arguments);
	rs_screen_clear_progress();
	fflush(stdout);
	warnx("%s", text);
	free(text);
	exit(status);
}

/* Output that was lost must not pass for success: a job script would go on without Ripstop. */
int rs_screen_finish(int status)
{
	rs_screen_clear_progress();
	if (fflush(stdout) || ferror(stdout))
		err(RS_EXIT_FAILED, "cannot write to standard output");
	return status;
}
