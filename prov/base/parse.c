/* parse.c: reading the values of settings, the same in every locale. */
#include "base/parse.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/settings.h"

#define SPACES " \t\n\v\f\r"
#define BOM "\xef\xbb\xbf"
#define DIGITS "0123456789"

#define ALL_LINKS ((1U << RS_LINK_COUNT) - 1)

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)
#define TIB (UINT64_C(1) << 40)
#define MINUTE (60 * RS_SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

#define KEY_FILE_LIMIT 4096

#define QUOTE(text) #text
#define TEXT_OF(number) QUOTE(number)

/* A vocabulary is an array of these that ends in one with no spellings. */
struct word {
	const char *spellings; /* in lower case, between bars */
	uint64_t meaning;
};

/* tolower() would follow the application's locale, in which "I" need not become "i". */
static int lower(char letter)
{
	return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

static bool is_one_of(const char *text, const char *spellings)
{
	for (;;) {
		size_t length = strcspn(spellings, "|");
		size_t same = 0;

		while (same < length && lower(text[same]) == spellings[same])
			same++;
		if (same == length && !text[same])
			return true;
		if (!spellings[length])
			return false;
		spellings += length + 1;
	}
}

static const struct word *look_up(const char *text, const struct word *vocabulary)
{
	for (const struct word *word = vocabulary; word->spellings; word++)
		if (is_one_of(text, word->spellings))
			return word;
	return NULL;
}

static size_t length_without(const char *text, size_t length, const char *trailing)
{
	while (length && text[length - 1] && strchr(trailing, text[length - 1]))
		length--;
	return length;
}

char *rs_parse_trim(char *text)
{
	text += strspn(text, RS_PARSE_LITTER);
	text[length_without(text, strlen(text), RS_PARSE_LITTER)] = '\0';
	return text;
}

/* Takes the next item that is not empty from a comma list. Returns NULL at its end. */
static char *next_item(char **list)
{
	while (*list) {
		char *item = rs_parse_trim(strsep(list, ","));

		if (*item)
			return item;
	}
	return NULL;
}

/* Reads a decimal number, which may have a fraction, and then one of @units. */
static bool parse_quantity(const char *text, const struct word *units, uint64_t least,
			   uint64_t most, uint64_t *quantity)
{
	/* So many always fit in 64 bits. */
	const unsigned int digit_limit = 19;
	unsigned int digits = 0;
	uint64_t divisor = 1;
	uint64_t number = 0;
	bool fraction = false;
	const struct word *unit;
	unsigned __int128 product;

	for (;; text++) {
		if (*text == '.' && !fraction) {
			fraction = true;
			continue;
		}
		if (*text < '0' || *text > '9')
			break;
		if (++digits > digit_limit)
			return false;
		number = number * 10 + (*text - '0');
		divisor *= fraction ? 10 : 1;
	}
	unit = look_up(text + strspn(text, SPACES), units);
	if (!digits || !unit)
		return false;
	product = (unsigned __int128)number * unit->meaning / divisor;
	*quantity = (uint64_t)product;
	return product >= least && product <= most;
}

static bool parse_switch(char *text, void *value, const char **why)
{
	bool *on = value;

	*on = is_one_of(text, "on|yes|y|true|1");
	return *on || is_one_of(text, "off|no|n|false|0");
}

const struct rs_value_type rs_type_switch = { "on or off (also yes, no, true, false, 1 or 0)",
					      parse_switch };

static bool parse_size(char *text, void *value, const char **why)
{
	static const struct word units[] = {
		{ "|b", 1 },
		{ "k|kb|ki|kib", KIB },
		{ "m|mb|mi|mib", MIB },
		{ "g|gb|gi|gib", GIB },
		{ "t|tb|ti|tib", TIB },
		{ NULL, 0 },
	};

	return parse_quantity(text, units, 0, TIB, value);
}

const struct rs_value_type rs_type_size = { "a size of at most 1T, such as 4096, 64k or 1.5 GiB",
					    parse_size };

static bool parse_size_or_off(char *text, void *value, const char **why)
{
	*(uint64_t *)value = 0;
	return is_one_of(text, "off|no|false|none") || parse_size(text, value, why);
}

const struct rs_value_type rs_type_size_or_off = { "off, or a size of at most 1T, such as 256M",
						   parse_size_or_off };

static bool parse_duration(char *text, void *value, const char **why)
{
	static const struct word units[] = {
		{ "us|usec", RS_MICROSECOND },
		{ "ms|msec", RS_MILLISECOND },
		{ "|s|sec|second|seconds", RS_SECOND },
		{ "m|min|minute|minutes", MINUTE },
		{ "h|hour|hours", HOUR },
		{ "d|day|days", DAY },
		{ NULL, 0 },
	};

	return parse_quantity(text, units, RS_MILLISECOND, 365 * DAY, value);
}

const struct rs_value_type rs_type_duration = {
	"a time from 1ms to 365d, such as 250ms, 30s or 5min", parse_duration
};

static bool parse_port(char *text, uint16_t *port)
{
	unsigned long number;

	text = rs_parse_trim(text);
	if (text[strspn(text, DIGITS)])
		return false;
	number = strtoul(text, NULL, 10);
	*port = (uint16_t)number;
	return number >= 1 && number <= UINT16_MAX;
}

static bool parse_ports(char *text, void *value, const char **why)
{
	struct rs_port_range *range = value;
	char *low;

	*range = (struct rs_port_range){ 0 };
	if (is_one_of(text, "any"))
		return true;
	low = strsep(&text, "-");
	return parse_port(low, &range->low) && parse_port(text ? text : low, &range->high) &&
	       range->low <= range->high;
}

const struct rs_value_type rs_type_ports = {
	"any, one port, or LOW-HIGH with 1 <= LOW <= HIGH <= 65535", parse_ports
};

static unsigned int links_named(const char *name)
{
	for (enum rs_link_id link = RS_LINK_SELF + 1; link < RS_LINK_COUNT; link++)
		if (is_one_of(name, rs_link_name(link)))
			return 1U << link;
	return is_one_of(name, "all") ? ALL_LINKS : 0;
}

static bool parse_links(char *text, void *value, const char **why)
{
	unsigned int *links = value;

	*links = 1U << RS_LINK_SELF;
	for (char *item = next_item(&text); item; item = next_item(&text)) {
		unsigned int named = links_named(item);

		if (!named)
			return false;
		*links |= named;
	}
	return true;
}

const struct rs_value_type rs_type_links = { "all, or a comma list of shm, verbs and tcp",
					     parse_links };

static bool parse_rule(const char *text, struct rs_interface_rule *rule, const char **why)
{
	size_t length = strlen(text);

	if (rs_subnet_parse(text, &rule->subnet))
		return true;
	/* Taken for a name, a mistyped address would match nothing, and in silence. */
	if (strpbrk(text, "/:") || (strchr(text, '.') && !text[strspn(text, DIGITS ".*")])) {
		*why = "an address or subnet is malformed";
		return false;
	}
	/* So would a name that was pasted with typographic quotes or a no-break space. */
	for (const char *at = text; *at; at++) {
		if (*at & 0x80) {
			*why = "it holds a character that is not ASCII";
			return false;
		}
	}
	if (!length || length >= sizeof(rule->name) || strpbrk(text, RS_PARSE_LITTER "^;"))
		return false;
	memcpy(rule->name, text, length + 1);
	return true;
}

static bool parse_interfaces(char *text, void *value, const char **why)
{
	struct rs_interface_filter *filter = value;
	bool excluding = false;

	memset(filter, 0, sizeof(*filter));
	if (is_one_of(text, "all"))
		return true;
	for (char *item = next_item(&text); item; item = next_item(&text)) {
		if (filter->count == RS_FILTER_RULE_LIMIT) {
			*why = "it has more than " TEXT_OF(RS_FILTER_RULE_LIMIT) " items";
			return false;
		}
		/* It holds for the rest, since "^a,b" excludes both in Open MPI, UCX and NCCL. */
		if (*item == '^') {
			excluding = true;
			item = rs_parse_trim(item + 1);
		}
		filter->rules[filter->count].excludes = excluding;
		if (!parse_rule(item, &filter->rules[filter->count++], why))
			return false;
	}
	return true;
}

const struct rs_value_type rs_type_interfaces = {
	"all, or a comma list of names (eth0, ib*) and subnets (10.1.0.0/16), in which a ^ "
	"excludes all that follow",
	parse_interfaces
};

/* Returns NULL, or what is wrong with the file. */
static const char *read_key(int fd, struct rs_auth_key *auth_key)
{
	char key[KEY_FILE_LIMIT + 1];
	struct stat status;
	ssize_t length;
	size_t mark;

	if (fstat(fd, &status))
		return strerror(errno);
	/* Settings are loaded many times, and a pipe would give its key only once. */
	if (!S_ISREG(status.st_mode))
		return "it is not a regular file";
	length = TEMP_FAILURE_RETRY(read(fd, key, sizeof(key)));
	if (length < 0)
		return strerror(errno);
	mark = length >= (ssize_t)strlen(BOM) && !memcmp(key, BOM, strlen(BOM)) ? strlen(BOM) : 0;
	rs_auth_key_make(auth_key, key + mark, length_without(key + mark, length - mark, SPACES));
	explicit_bzero(key, length);
	if (length > KEY_FILE_LIMIT)
		return "the file is too large";
	return auth_key->set ? NULL : "the file is empty";
}

static bool parse_key_file(char *text, void *value, const char **why)
{
	int fd;

	if (is_one_of(text, "none")) {
		rs_auth_key_make(value, NULL, 0);
		return true;
	}
	/* Without O_NONBLOCK, a FIFO would hang this before it could be refused. */
	fd = open(text, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	if (fd < 0) {
		*why = strerror(errno);
		return false;
	}
	*why = read_key(fd, value);
	close(fd);
	return !*why;
}

const struct rs_value_type rs_type_key_file = {
	"none, or the path of a readable file of 1 to " TEXT_OF(KEY_FILE_LIMIT) " bytes",
	parse_key_file
};

static bool parse_shm_copy(char *text, void *value, const char **why)
{
	static const struct word ways[] = {
		{ "auto", RS_DIRECT_IF_FASTER },
		{ "ring", RS_DIRECT_NEVER },
		{ "direct", RS_DIRECT_ALWAYS },
		{ NULL, 0 },
	};
	const struct word *way = look_up(text, ways);

	if (way)
		*(enum rs_directness *)value = (enum rs_directness)way->meaning;
	return way != NULL;
}

const struct rs_value_type rs_type_shm_copy = { "auto, ring or direct", parse_shm_copy };

static bool parse_tcp_lend(char *text, void *value, const char **why)
{
	enum rs_directness *lend = value;
	bool on;

	if (is_one_of(text, "auto"))
		*lend = RS_DIRECT_IF_FASTER;
	else if (parse_switch(text, &on, why))
		*lend = on ? RS_DIRECT_ALWAYS : RS_DIRECT_NEVER;
	else
		return false;
	return true;
}

const struct rs_value_type rs_type_tcp_lend = { "auto, on or off", parse_tcp_lend };

static bool parse_marks(char *text, void *value, const char **why)
{
	struct rs_interface_filter *filter = value;

	if (!is_one_of(text, "none"))
		return parse_interfaces(text, value, why) && filter->count;
	memset(filter, 0, sizeof(*filter));
	return true;
}

const struct rs_value_type rs_type_marks = {
	"none, or a comma list of interfaces and subnets, such as eth0,10.1.0.0/16", parse_marks
};

/* A RoCE GID is its interface's IP address, in the form that an rs_ip has. */
static bool parse_pin_end(char *text, struct rs_subnet *subnet)
{
	char *colon = strchr(text, ':');

	if (colon) {
		char kind[16] = "";

		memcpy(kind, text, rs_min((size_t)(colon - text), sizeof(kind) - 1));
		if (is_one_of(rs_parse_trim(kind), "ip|gid"))
			text = colon + 1;
	}
	return rs_subnet_parse(rs_parse_trim(text), subnet);
}

static bool parse_pins(char *text, void *value, const char **why)
{
	struct rs_pins *pins = value;

	memset(pins, 0, sizeof(*pins));
	if (is_one_of(text, "auto"))
		return true;
	for (char *item = next_item(&text); item; item = next_item(&text)) {
		char *first = strsep(&item, "@");
		struct rs_pin *pin = &pins->items[pins->count];

		if (pins->count++ == RS_PIN_LIMIT) {
			*why = "it has more than " TEXT_OF(RS_PIN_LIMIT) " items";
			return false;
		}
		pin->has_source = item;
		if ((item && !parse_pin_end(first, &pin->source)) ||
		    !parse_pin_end(item ? item : first, &pin->destination)) {
			*why = "an address or subnet is malformed";
			return false;
		}
	}
	return true;
}

const struct rs_value_type rs_type_pins = {
	"auto, or a comma list of [SRC@]DST, each ip:ADDRESS, gid:GID or a subnet", parse_pins
};

static bool parse_whole(const char *text, unsigned int least, unsigned int most,
			unsigned int *value)
{
	unsigned long number = strtoul(text, NULL, 10);

	*value = number;
	return !text[strspn(text, DIGITS)] && number >= least && number <= most;
}

static bool parse_streams(char *text, void *value, const char **why)
{
	return parse_whole(text, 1, 16, value);
}

const struct rs_value_type rs_type_streams = { "a number from 1 to 16", parse_streams };

static bool parse_dscp(char *text, void *value, const char **why)
{
	return parse_whole(text, 0, 63, value);
}

const struct rs_value_type rs_type_dscp = { "a number from 0 to 63", parse_dscp };

bool rs_parse_site_file(const char *text, const char *usual, char path[PATH_MAX])
{
	char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", text);
	text = rs_parse_trim(copy);
	snprintf(path, PATH_MAX, "%s", is_one_of(text, "|auto") ? usual : text);
	return !is_one_of(text, "none");
}

static bool accept_any(char *text, void *value, const char **why)
{
	return true;
}

const struct rs_value_type rs_type_site_file = { "auto, none or a path", accept_any };
