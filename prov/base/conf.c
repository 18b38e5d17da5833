/* conf.c: reading the site file, and cutting it into names and values. */
#include "base/conf.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_LIMIT ((size_t)1 << 20)
#define BLANKS " \t\v\f"
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

/* Editors and web pages put these in. Left alone, one would become part of an interface's name. */
static void undo_typography(char *text)
{
	static const char *const lookalikes[][2] = {
		{ u8"\ufeff", "" },   { u8"\u200b", "" },   { u8"\u00a0", " " },
		{ u8"\u202f", " " },  { u8"\u201c", "\"" }, { u8"\u201d", "\"" },
		{ u8"\u201e", "\"" }, { u8"\u2018", "'" },  { u8"\u2019", "'" },
		{ "\r\n", "\n" },     { "\r", "\n" },
	};
	const char *from = text;

	while (*from) {
		size_t i = 0;

		while (i < rs_count_of(lookalikes) &&
		       strncmp(from, lookalikes[i][0], strlen(lookalikes[i][0])) != 0)
			i++;
		if (i == rs_count_of(lookalikes)) {
			*text++ = *from++;
			continue;
		}
		from += strlen(lookalikes[i][0]);
		text = mempcpy(text, lookalikes[i][1], strlen(lookalikes[i][1]));
	}
	*text = '\0';
}

static const char *read_text(struct rs_conf *conf, int fd)
{
	struct stat status;
	size_t length = 0;
	ssize_t got;

	if (fstat(fd, &status))
		return strerror(errno);
	/* It is read many times, and a pipe would give its text only once. */
	if (!S_ISREG(status.st_mode))
		return "it is not a regular file";
	if ((size_t)status.st_size > FILE_LIMIT)
		return "it is larger than 1 MiB";
	conf->text = calloc(1, status.st_size + 1);
	if (!conf->text)
		return strerror(ENOMEM);
	while ((got = TEMP_FAILURE_RETRY(read(fd, conf->text + length, status.st_size - length))) >
	       0)
		length += got;
	if (got < 0)
		return strerror(errno);
	if (strlen(conf->text) != length)
		return "it is UTF-16, or not text: save it as UTF-8";
	undo_typography(conf->text);
	conf->rest = conf->text;
	return NULL;
}

const char *rs_conf_open(struct rs_conf *conf, const char *path)
{
	/* Without O_NONBLOCK, a FIFO would hang this before it could be refused. */
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	const char *why;

	*conf = (struct rs_conf){ 0 };
	if (fd < 0) {
		errno = errno == ENOTDIR ? ENOENT : errno;
		return strerror(errno);
	}
	why = read_text(conf, fd);
	close(fd);
	errno = 0;
	return why;
}

void rs_conf_close(struct rs_conf *conf)
{
	free(conf->text);
}

static char *skip_blanks(char *text)
{
	return text + strspn(text, BLANKS);
}

/* As in a shell, a # starts a comment only outside quotes and at the start of a word. */
static const char *check_value(char *value, char **end)
{
	char quote = '\0';
	char *at = value;

	for (*end = value; *at; at++) {
		if (quote)
			quote = *at == quote ? '\0' : quote;
		else if (*at == '"' || *at == '\'')
			quote = *at;
		else if ((*at == '#' || *at == ';') && strchr(BLANKS "=\"'", at[-1]))
			break;
		if (!strchr(BLANKS, *at))
			*end = at + 1;
	}
	return quote ? "a quote is not closed" : NULL;
}

static void split(char *line, struct rs_conf_entry *entry)
{
	char *name = line, *name_end, *value, *end;

	*entry = (struct rs_conf_entry){ .name = line, .error = "expected NAME = VALUE" };
	if (!strncmp(name, "export", strlen("export")) && strspn(name + strlen("export"), BLANKS))
		name = skip_blanks(name + strlen("export"));
	name_end = name + strspn(name, NAME_LETTERS);
	value = skip_blanks(name_end);
	if (name_end == name || *value != '=')
		return;
	value = skip_blanks(value + 1);
	entry->error = check_value(value, &end);
	if (entry->error)
		return;
	if (end - value >= 2 && strchr("\"'", *value) && strchr(value + 1, *value) == end - 1) {
		value++;
		end--;
	}
	*name_end = *end = '\0';
	entry->name = name;
	entry->value = value;
}

bool rs_conf_next(struct rs_conf *conf, struct rs_conf_entry *entry)
{
	while (conf->rest) {
		char *line = skip_blanks(strsep(&conf->rest, "\n"));

		conf->line++;
		if (!*line || *line == '#' || *line == ';')
			continue;
		split(line, entry);
		return true;
	}
	return false;
}
