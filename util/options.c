/* options.c: reading a subcommand's command line. */
#include "options.h"

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/parse.h"
#include "human.h"
#include "screen.h"
#include "text.h"

static const struct rs_command *current;

void rs_usage_error(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = rs_screen_format(format, arguments);
	va_end(arguments);
	errx(RS_EXIT_USAGE, "%s: see `ripstop %s%s--help`", text, current ? current->name : "",
	     current ? " " : "");
}

/* Sets *@joined to the value that stands in @word itself, or to NULL. */
static const struct rs_option *find(const struct rs_option *options, const char *word,
				    const char **joined)
{
	for (; options && options->name; options++) {
		const char *rest = word[1] == '-' ? rs_text_after(word + 2, options->name) : NULL;

		if (rest && (!*rest || *rest == '=')) {
			*joined = *rest ? rest + 1 : NULL;
			return options;
		}
		if (word[1] == options->letter) {
			*joined = word[2] ? word + 2 : NULL;
			return options;
		}
	}
	return NULL;
}

/* Returns how many of @words it took. */
static size_t take_one(const struct rs_option *options, char **words)
{
	const struct rs_option *option;
	const char *joined;

	if (rs_items_have("-h --help", ' ', *words)) {
		fputs(current->help, stdout);
		exit(rs_screen_finish(EXIT_SUCCESS));
	}
	if (rs_items_have("-q --quiet", ' ', *words)) {
		rs_note_silence();
		return 1;
	}
	option = find(options, *words, &joined);
	if (!option)
		rs_usage_error("unknown option '%s'", *words);
	if (option->flag) {
		if (joined)
			rs_usage_error("--%s takes no value, but got '%s'", option->name, joined);
		*option->flag = true;
		return 1;
	}
	*option->value = joined ?: words[1];
	if (!*option->value)
		rs_usage_error("--%s needs a value", option->name);
	return joined ? 1 : 2;
}

char **rs_options_take(const struct rs_command *command, const struct rs_option *options,
		       char **arguments)
{
	char **operand = arguments;
	bool ended = false;

	current = command;
	for (char **word = arguments; *word;) {
		if (ended || **word != '-' || !(*word)[1]) {
			*operand++ = *word++;
			ended |= command->wraps;
		} else if (!strcmp(*word, "--")) {
			ended = true;
			word++;
		} else {
			word += take_one(options, word);
		}
	}
	*operand = NULL;
	return arguments;
}

void rs_options_limit_operands(char **operands, size_t most)
{
	for (size_t i = 0; operands[i]; i++)
		if (i == most)
			rs_usage_error("unexpected argument '%s'", operands[i]);
}

uint64_t rs_option_number(const char *name, const char *text, uint64_t least, uint64_t most)
{
	uint64_t number;
	char *end;

	errno = 0;
	number = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *end || errno || number < least || number > most)
		rs_usage_error("%s is '%s', but must be a number from %" PRIu64 " to %" PRIu64,
			       name, text, least, most);
	return number;
}

/* Sizes and times are written as in the settings. */
static uint64_t parse_as(const struct rs_value_type *type, const char *name, const char *text)
{
	char *copy = rs_text_format("%s", text);
	char *trimmed = rs_parse_trim(copy);
	const char *why = NULL;
	uint64_t value;

	if (!*trimmed || !type->parse(trimmed, &value, &why))
		rs_usage_error("%s is '%s', but must be %s", name, text, type->allowed);
	free(copy);
	return value;
}

uint64_t rs_option_size(const char *name, const char *text, uint64_t most)
{
	uint64_t size = parse_as(&rs_type_size, name, text);

	if (size > most)
		rs_usage_error("%s is '%s', but must be at most %s", name, text,
			       rs_human_size(most).text);
	return size;
}

uint64_t rs_option_duration(const char *name, const char *text)
{
	uint64_t duration = parse_as(&rs_type_duration, name, text);

	if (!duration)
		rs_usage_error("%s is '%s', but must be more than 0", name, text);
	return duration;
}
