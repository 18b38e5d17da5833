/*
 * settings.c: a target: any text in the environment and in the site file.
 *
 * Whatever comes of it is within its limits, and each failure is explained in one line.
 */
#include <errno.h>
#include <rdma/fi_errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/settings.h"
#include "fuzz.h"

#define NAME_LIMIT 64
#define TEXT_SIZE 8192

const char fuzz_name[] = "settings";
const char *const fuzz_goals[] = { "a value from the environment is taken",
				   "a value from the site file is taken",
				   "a value is refused",
				   "a name is no setting",
				   "a key file is read",
				   "a list of paths is taken",
				   NULL };

/* So that the input need not spell these out. */
static const char *const words[] = {
	"all",
	"none",
	"auto",
	"off",
	"shm",
	"tcp",
	"verbs",
	"KiB",
	"ms",
	"min",
	"1024",
	"eth*",
	"gid:",
	"fd00::1",
	"10.0.0.1",
	"/24",
	"->",
	",",
	"key",
	"export ",
	"\r\n",
	"\"",
	"#",
	"=",
	"\xef\xbb\xbf",
	"\xe2\x80\x9c",
	"18446744073709551615",
};
static const char *names[NAME_LIMIT];
static size_t name_count;

static char text[TEXT_SIZE];
static int file = -1;
static bool failed;

int __real_open(const char *path, int flags, ...);

/* The input names files. None of this machine's is opened for it. */
int __wrap_open(const char *path, int flags, ...)
{
	va_list arguments;
	int mode;

	if (file >= 0 && strcmp(path, "site") != 0 && strcmp(path, "key") != 0) {
		errno = ENOENT;
		return -1;
	}
	if (file >= 0)
		return lseek(file, 0, SEEK_SET) ? -1 : dup(file);
	va_start(arguments, flags);
	mode = va_arg(arguments, int);
	va_end(arguments);
	return __real_open(path, flags, mode);
}

/* The name that hashes highest with @byte, so that a new setting changes few inputs' meaning. */
static const char *name_for(uint8_t byte)
{
	const char *best = NULL;
	uint64_t highest = 0;

	for (size_t i = 0; i < name_count; i++) {
		uint64_t hash = XXH3_64bits_withSeed(names[i], strlen(names[i]), byte);

		if (hash >= highest) {
			highest = hash;
			best = names[i];
		}
	}
	return best;
}

/* Returns its length. A high byte stands for a word, or a setting's name, and 0xff ends it. */
static size_t compose(void)
{
	size_t length = 0;

	for (uint8_t byte;
	     fuzz_left() && length < sizeof(text) - 128 && (byte = fuzz_byte()) != 0xff;) {
		if (byte < 0x80)
			text[length++] = byte;
		else if (byte < 0xc0)
			length += sprintf(text + length, "%s", words[byte % rs_count_of(words)]);
		else if (byte < 0xfe)
			length += sprintf(text + length, "\n%s=", name_for(byte));
		else
			text[length++] = fuzz_byte();
	}
	text[length] = '\0';
	return length;
}

static void on_problem(struct rs_settings_listener *listener, bool fatal, const char *line)
{
	for (const char *at = line; *at; at++)
		fuzz_check((uint8_t)*at >= ' ', "a message has a control character: %s", line);
	failed |= fatal;
	fuzz_reach(!fatal, "a name is no setting");
}

static void on_choice(struct rs_settings_listener *listener, const struct rs_setting_choice *choice)
{
	fuzz_check(choice->valid || failed, "%s is refused in silence", choice->name);
	fuzz_reach(!choice->valid, "a value is refused");
	fuzz_reach(choice->valid && choice->source == RS_FROM_SITE_FILE,
		   "a value from the site file is taken");
	fuzz_reach(choice->valid && choice->source == RS_FROM_ENVIRONMENT &&
			   strcmp(choice->value, "site") != 0,
		   "a value from the environment is taken");
}

static void note_name(struct rs_settings_listener *listener, const struct rs_setting_choice *choice)
{
	if (name_count < NAME_LIMIT)
		names[name_count++] = strdup(choice->name);
}

static void check_filter(const struct rs_interface_filter *filter)
{
	fuzz_check(filter->count <= RS_FILTER_RULE_LIMIT, "a filter has too many rules");
	for (size_t i = 0; i < filter->count; i++)
		fuzz_check(filter->rules[i].subnet.prefix <= 128 &&
				   memchr(filter->rules[i].name, 0, RS_FILTER_NAME_SIZE),
			   "a rule is malformed");
	rs_interface_filter_allows(filter, "eth0", &(struct rs_ip){ { 0xfd } });
}

static void check(const struct rs_settings *settings)
{
	fuzz_check(settings->links & 1U << RS_LINK_SELF && settings->links < 1U << RS_LINK_COUNT &&
			   settings->ports.low <= settings->ports.high &&
			   !settings->ports.low == !settings->ports.high &&
			   settings->peer_timeout && settings->streams && settings->dscp < 64 &&
			   settings->paths.count <= RS_PIN_LIMIT,
		   "a setting is outside its limits");
	check_filter(&settings->iface);
	check_filter(&settings->prefer);
	check_filter(&settings->standby);
	fuzz_reach(settings->auth_key.set, "a key file is read");
	fuzz_reach(settings->paths.count, "a list of paths is taken");
}

void fuzz_run(void)
{
	static char entries[4][TEXT_SIZE + 64];
	char *environment[rs_count_of(entries) + 2] = { NULL }, **before = environ;
	struct rs_settings_listener listener = { .problem = on_problem, .chosen = note_name };
	size_t count = fuzz_byte() % (rs_count_of(entries) + 1), length;
	struct rs_settings settings;
	int error;

	file = memfd_create("site", MFD_CLOEXEC);
	environ = environment;
	if (!name_count)
		rs_settings_explain(&settings, &listener);
	for (size_t i = 0; i < count; i++) {
		uint8_t which = fuzz_byte();

		compose();
		snprintf(entries[i], sizeof(entries[i]), which < 224 ? "%s=%s" : "%.11s%s",
			 name_for(which), text);
		environment[i] = entries[i];
	}
	environment[count] = "FI_RIPSTOP_CONFIG=site";
	length = compose();
	fuzz_check(write(file, text, length) == (ssize_t)length, "the site file cannot be written");
	listener.chosen = on_choice;
	failed = false;
	error = rs_settings_explain(&settings, &listener);
	environ = before;
	close(file);
	file = -1;
	fuzz_check(error == (failed ? -FI_EINVAL : 0), "the result and the messages disagree");
	check(&settings);
}
