/* findings.c: keeping, merging and printing findings. */
#include "doctor/findings.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "screen.h"
#include "text.h"

#define NAMES_SHOWN 6
#define MARGIN 19
#define NARROWEST 60
#define WIDEST 100

static const struct {
	const char *name;
	enum rs_tone tone;
} severities[] = {
	[RS_FINDING_OK] = { "ok", RS_TONE_GOOD },
	[RS_FINDING_WARNING] = { "warning", RS_TONE_WARNING },
	[RS_FINDING_ERROR] = { "error", RS_TONE_BAD },
};

json_t *rs_finding_add(json_t *findings, enum rs_severity severity, const char *check,
		       const char *format, ...)
{
	json_t *finding = json_pack("{ss ss s[] sn sn}", "severity", severities[severity].name,
				    "check", check, "hosts", "message", "remedy");
	va_list arguments;

	va_start(arguments, format);
	json_object_set_new(finding, "message", rs_json_format_list(format, arguments));
	va_end(arguments);
	json_array_append_new(findings, finding);
	return finding;
}

void rs_finding_remedy(json_t *finding, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	json_object_set_new(finding, "remedy", rs_json_format_list(format, arguments));
	va_end(arguments);
}

void rs_finding_name_host(json_t *finding, const char *host)
{
	json_array_append_new(json_object_get(finding, "hosts"), rs_json_text(host));
}

static bool agree_in(const json_t *first, const json_t *second, const char *key)
{
	return json_equal(json_object_get(first, key), json_object_get(second, key));
}

/* A finding goes after the last of its check, so that each check's stay together. */
static json_t *find_or_insert(json_t *findings, const json_t *wanted)
{
	size_t place = json_array_size(findings), i;
	json_t *finding;

	json_array_foreach(findings, i, finding) {
		if (!agree_in(finding, wanted, "check"))
			continue;
		if (agree_in(finding, wanted, "message") && agree_in(finding, wanted, "severity"))
			return finding;
		place = i + 1;
	}
	finding = json_deep_copy(wanted);
	json_array_insert_new(findings, place, finding);
	return finding;
}

void rs_findings_merge(json_t *findings, const json_t *found, const char *host)
{
	for (size_t i = 0; i < json_array_size(found); i++)
		rs_finding_name_host(find_or_insert(findings, json_array_get(found, i)), host);
}

static bool is(const json_t *finding, enum rs_severity severity)
{
	return rs_json_is(finding, "severity", severities[severity].name);
}

size_t rs_findings_count(const json_t *findings, enum rs_severity severity)
{
	size_t count = 0;

	for (size_t i = 0; i < json_array_size(findings); i++)
		count += is(json_array_get(findings, i), severity);
	return count;
}

char *rs_findings_list(const json_t *names)
{
	size_t count = json_array_size(names), shown = rs_min(count, NAMES_SHOWN);
	char *list = rs_text_format("%s", ""), *before;

	for (size_t i = 0; i < shown; i++) {
		before = list;
		list = rs_text_format("%s%s%s", before, i ? ", " : "",
				      json_string_value(json_array_get(names, i)) ?: "");
		free(before);
	}
	if (shown == count)
		return list;
	before = list;
	list = rs_text_format("%s and %zu more", before, count - shown);
	free(before);
	return list;
}

/* Only a terminal gets its lines folded: in a file, a finding is one line for grep. */
static size_t room_for_text(void)
{
	struct winsize window;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) || !window.ws_col)
		return SIZE_MAX;
	return rs_min(rs_max(window.ws_col - 1, NARROWEST), WIDEST) - MARGIN;
}

/* Frees @text. */
static void print_folded(char *text)
{
	size_t room = room_for_text();

	for (const char *rest = text; *rest;) {
		size_t length = strlen(rest);

		if (length > room) {
			const char *space = memrchr(rest, ' ', room + 1);

			length = space ? (size_t)(space - rest) : strcspn(rest, " ");
		}
		rs_screen_line(RS_TONE_PLAIN, "%*s%.*s", rest == text ? 0 : MARGIN, "", (int)length,
			       rest);
		rest += length + strspn(rest + length, " ");
	}
	free(text);
}

static void print_finding(const json_t *finding, size_t host_count)
{
	const json_t *hosts = json_object_get(finding, "hosts");
	const char *check = rs_json_get_text(finding, "check");
	const char *remedy = rs_json_get_text(finding, "remedy");
	bool all = json_array_size(hosts) == host_count;
	char *list = rs_findings_list(hosts);
	/* A finding on the network names its hosts in its own words. */
	bool named = host_count > 1 && strcmp(check, "network") != 0 &&
		     !(all && is(finding, RS_FINDING_OK));

	for (size_t i = 0; i < rs_count_of(severities); i++)
		if (is(finding, i))
			rs_screen_print(severities[i].tone, "%-7s", severities[i].name);
	rs_screen_print(RS_TONE_PLAIN, "  %-10s", check);
	print_folded(rs_text_format("%s%s%s", named ? list : "", named ? ": " : "",
				    rs_json_get_text(finding, "message")));
	free(list);
	if (!*remedy)
		return;
	rs_screen_print(RS_TONE_HEADING, "%*s", MARGIN, "fix: ");
	print_folded(rs_text_format("%s", remedy));
}

void rs_findings_print(const json_t *findings, size_t host_count)
{
	for (size_t i = 0; i < json_array_size(findings); i++)
		print_finding(json_array_get(findings, i), host_count);
}
