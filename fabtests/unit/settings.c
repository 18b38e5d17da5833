/* settings.c: tests of reading the settings, and of what is said about them. */
#include "unit.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/settings.h"

#define LINK(name) (1U << RS_LINK_##name)

static struct rs_settings settings;
static char said[8192];

static void record(const char *format, va_list arguments)
{
	char line[1024];

	vsnprintf(line, sizeof(line), format, arguments);
	append_text(said, "%s\n", line);
}

void __wrap_rs_log_user(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	record(format, arguments);
	va_end(arguments);
}

int __wrap_fi_param_define(const struct fi_provider *provider, const char *name,
			   enum fi_param_type type, const char *format, ...)
{
	va_list arguments;

	append_text(said, "[%s] ", name);
	va_start(arguments, format);
	record(format, arguments);
	va_end(arguments);
	return 0;
}

static int load_with(const char *name, const char *value)
{
	char variable[64] = "FI_RIPSTOP_";
	int result;

	append_text(variable, "%s", name);
	said[0] = '\0';
	setenv(variable, value, 1);
	result = rs_settings_load(&settings);
	unsetenv(variable);
	return result;
}

static const struct rs_settings *accepted(const char *name, const char *value)
{
	if (load_with(name, value) || said[0])
		fail_msg("%s=%s was not accepted: %s", name, value, said);
	return &settings;
}

static void assert_said(const char *part)
{
	if (!strstr(said, part))
		fail_msg("\"%s\" is not in: %s", part, said);
}

static void assert_one_line(void)
{
	assert_ptr_equal(strchr(said, '\n'), said + strlen(said) - 1);
}

/* @values is a list, between bars. */
static void assert_refused(const char *name, const char *values)
{
	char list[PATH_MAX] = "";
	char *rest = list;

	append_text(list, "%s", values);
	while (rest) {
		const char *value = strsep(&rest, "|");
		char quoted[PATH_MAX] = "";

		if (load_with(name, value) != -FI_EINVAL)
			fail_msg("%s=%s was accepted", name, value);
		append_text(quoted, "FI_RIPSTOP_%s=\"%s\"", name, value);
		assert_said(quoted);
		assert_said("expected ");
		assert_one_line();
	}
}

static void defaults_hold_when_nothing_is_set(void **state)
{
	memset(&settings, 0xff, sizeof(settings));
	assert_int_equal(rs_settings_load(&settings), 0);
	assert_int_equal(settings.links, LINK(SELF) | LINK(SHM) | LINK(VERBS) | LINK(TCP));
	assert_int_equal(settings.iface.count + settings.ports.low + settings.ports.high, 0);
	assert_int_equal(settings.peer_timeout, 120 * RS_SECOND);
	assert_int_equal(settings.unexpected_data, 32 << 20);
	assert_int_equal(settings.unexpected_headers, 64 << 20);
	assert_false(settings.auth_key.set || settings.report);
	assert_int_equal(settings.shm_copy, RS_DIRECT_IF_FASTER);
	assert_int_equal(settings.tcp_lend, RS_DIRECT_IF_FASTER);
}

static void empty_value_means_the_default(void **state)
{
	static const char *const blanks[] = { "", "  ", "\"\"", "''", "\r", "," };

	for (size_t i = 0; i < rs_count_of(blanks); i++)
		assert_int_equal(accepted("UNEXPECTED_DATA", blanks[i])->unexpected_data, 32 << 20);
}

static void case_spaces_quotes_and_trailing_litter_are_forgiven(void **state)
{
	static const char *const lists[] = {
		"shm,tcp", " TCP , Shm ", "\"shm,tcp\"", "'shm','tcp'", "shm,,tcp,", "shm,tcp\r\n",
	};

	for (size_t i = 0; i < rs_count_of(lists); i++)
		assert_int_equal(accepted("LINKS", lists[i])->links,
				 LINK(SELF) | LINK(SHM) | LINK(TCP));
}

static void links_are_any_of_the_three(void **state)
{
	assert_int_equal(accepted("LINKS", "verbs,tcp")->links,
			 LINK(SELF) | LINK(VERBS) | LINK(TCP));
	assert_refused("LINKS", "self|sh|shmm|shm tcp|tcp,udp");
	assert_int_equal(accepted("LINKS", "verbs")->links, LINK(SELF) | LINK(VERBS));
}

static void sizes_take_units_and_fractions(void **state)
{
	static const struct {
		const char *text;
		uint64_t bytes;
	} cases[] = {
		{ "0", 0 },	      { "010", 10 },	      { "512 B", 512 },
		{ "64k", 64 << 10 },  { "64 KiB", 64 << 10 }, { "3MB", 3 << 20 },
		{ "1.5G", 3U << 29 }, { ".25m", 1 << 18 },    { "1T", UINT64_C(1) << 40 },
	};

	for (size_t i = 0; i < rs_count_of(cases); i++)
		assert_int_equal(accepted("UNEXPECTED_HEADERS", cases[i].text)->unexpected_headers,
				 cases[i].bytes);
	assert_int_equal(accepted("MR_CACHE", "Off")->mr_cache, 0);
	assert_int_equal(accepted("MR_CACHE", "2M")->mr_cache, 2 << 20);
	assert_refused("UNEXPECTED_DATA", "-1|k|.|1.2.3|12 34|1,5M|64q|0x10|1e6|2s|1.1T|16777216T|"
					  "18446744073709551617");
}

static void durations_take_units_and_are_seconds_without(void **state)
{
	assert_int_equal(accepted("PEER_TIMEOUT", "250ms")->peer_timeout, 250 * RS_MILLISECOND);
	assert_true(accepted("PEER_TIMEOUT", "0.5 S")->peer_timeout == RS_SECOND / 2);
	assert_true(accepted("PEER_TIMEOUT", "30")->peer_timeout == 30 * RS_SECOND);
	assert_true(accepted("PEER_TIMEOUT", "5min")->peer_timeout == 300 * RS_SECOND);
	assert_true(accepted("PEER_TIMEOUT", "2d")->peer_timeout == 48 * RS_SECOND * 3600);
	assert_refused("PEER_TIMEOUT", "0|999us|-5s|soon|5k|1m30s|366d");
}

static void switch_and_choice_take_their_words_only(void **state)
{
	assert_true(accepted("REPORT", "1")->report && accepted("REPORT", "Yes")->report);
	assert_false(accepted("REPORT", "0")->report || accepted("REPORT", "OFF")->report);
	assert_refused("REPORT", "2|onn|o");
	assert_int_equal(accepted("SHM_COPY", "Ring")->shm_copy, RS_DIRECT_NEVER);
	assert_int_equal(accepted("SHM_COPY", "direct")->shm_copy, RS_DIRECT_ALWAYS);
	assert_refused("SHM_COPY", "cma|ring,direct");
	assert_said("auto, ring or direct");
	assert_int_equal(accepted("TCP_LEND", "Yes")->tcp_lend, RS_DIRECT_ALWAYS);
	assert_int_equal(accepted("TCP_LEND", "0")->tcp_lend, RS_DIRECT_NEVER);
	assert_int_equal(accepted("TCP_LEND", " AUTO")->tcp_lend, RS_DIRECT_IF_FASTER);
	assert_refused("TCP_LEND", "direct|on,off");
	assert_said("auto, on or off");
}

static void ports_are_a_range_or_one(void **state)
{
	accepted("PORTS", "1 - 65535");
	assert_true(settings.ports.low == 1 && settings.ports.high == 65535);
	accepted("PORTS", "7000");
	assert_true(settings.ports.low == 7000 && settings.ports.high == 7000);
	assert_refused("PORTS", "0-10|9-8|1-65536|5000-|-5000|1-2-3|1:2|1,2|http|4294967297");
}

/* The places, in a fixed list of addresses, of those that the filter @value allows. */
static const char *allowed_by(const char *value)
{
	static const char *const locals[][2] = {
		{ "eth0", "10.1.0.1" }, { "eth0", "fd00::1" },	     { "eth1", "10.2.0.1" },
		{ "ib0", "10.1.9.1" },	{ "eth0.100", "192.0.2.1" },
	};
	static char places[8];

	accepted("IFACE", value);
	places[0] = '\0';
	for (size_t i = 0; i < rs_count_of(locals); i++) {
		struct rs_ip ip = ip_of(locals[i][1]);

		if (rs_interface_filter_allows(&settings.iface, locals[i][0], &ip))
			append_text(places, "%zu", i);
	}
	return places;
}

static void interfaces_are_chosen_by_name_pattern_or_subnet(void **state)
{
	static const char *const cases[][2] = {
		{ "all", "01234" },
		{ "ETH0", "01" },
		{ "eth", "" },
		{ "eth*", "0124" },
		{ "eth0.100,ib0", "34" },
		{ "10.1.0.0/16", "03" },
		{ "fd00::/8,eth1", "12" },
		{ "^eth0", "234" },
		{ "^ eth0, ib0", "24" },
		{ "^eth0,^ib0", "24" },
		{ "eth*,^10.0.0.0/8", "14" },
	};

	for (size_t i = 0; i < rs_count_of(cases); i++)
		assert_string_equal(allowed_by(cases[i][0]), cases[i][1]);
}

static void malformed_interface_lists_are_refused(void **state)
{
	char long_name[RS_FILTER_NAME_SIZE + 1] = "";

	memset(long_name, 'e', RS_FILTER_NAME_SIZE);
	assert_refused("IFACE", long_name);
	assert_refused("IFACE", "^|eth0 eth1|eth0;eth1|10.0.0.0/33|10.0.0.256|10.1.*|fd00::zz");
	assert_said("subnet is malformed");
	assert_refused("IFACE", u8"^\u201cdocker0\u201d|eth0\u00a0|\ufeffeth0");
	assert_said("not ASCII");
	accepted("IFACE", "a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p");
	assert_refused("IFACE", "a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q");
	assert_said("more than 16 items");
}

static void write_file(const char *path, const void *bytes, size_t size)
{
	FILE *file = fopen(path, "we");

	assert_non_null(file);
	assert_int_equal(fwrite(bytes, 1, size, file), size);
	assert_int_equal(fclose(file), 0);
}

static void enter_scratch_folder(void)
{
	const char *folder = getenv("TMPDIR");

	assert_int_equal(folder ? chdir(folder) : -1, 0);
}

static void key_file_gives_the_key_that_a_program_would_pass(void **state)
{
	static const char key[] = " se\0cret\0";
	struct rs_auth_key passed, shorter;

	enter_scratch_folder();
	write_file("Job Key", " se\0cret\0 \r\n", sizeof(key) + 2);
	accepted("AUTH_KEY_FILE", "\"Job Key\"");
	rs_auth_key_make(&passed, key, sizeof(key) - 1);
	rs_auth_key_make(&shorter, key, sizeof(key) - 2);
	assert_true(settings.auth_key.set && rs_auth_key_equal(&settings.auth_key, &passed));
	assert_false(rs_auth_key_equal(&settings.auth_key, &shorter));
	write_file("marked", "\xef\xbb\xbf se\0cret\0", 3 + sizeof(key) - 1);
	assert_true(rs_auth_key_equal(&accepted("AUTH_KEY_FILE", "marked")->auth_key, &passed));
}

static void unusable_key_file_is_refused_with_the_reason(void **state)
{
	static const char large[4097];
	static const char *const cases[][2] = {
		{ "missing", "No such file" }, { "blank", "is empty" },	 { "large", "too large" },
		{ "pipe", "not a regular" },   { ".", "not a regular" },
	};

	enter_scratch_folder();
	write_file("blank", " \n", 2);
	write_file("large", large, sizeof(large));
	assert_int_equal(mkfifo("pipe", 0600), 0);
	for (size_t i = 0; i < rs_count_of(cases); i++) {
		assert_refused("AUTH_KEY_FILE", cases[i][0]);
		assert_said(cases[i][1]);
		assert_false(settings.auth_key.set);
	}
}

static void bad_value_fails_every_time_and_is_told_once(void **state)
{
	assert_refused("PORTS", "9-7");
	assert_int_equal(settings.ports.low + settings.ports.high, 0);
	assert_int_equal(load_with("PORTS", "9-7"), -FI_EINVAL);
	assert_string_equal(said, "");
	assert_refused("REPORT", "9-7");
}

static void every_bad_value_is_told_in_one_load(void **state)
{
	setenv("FI_RIPSTOP_LINKS", "pigeon", 1);
	load_with("REPORT", "perhaps");
	unsetenv("FI_RIPSTOP_LINKS");
	assert_said("pigeon");
	assert_said("perhaps");
}

static void huge_value_with_line_ends_still_gets_one_whole_line(void **state)
{
	char value[2 * PATH_MAX] = "";

	memset(value, 'x', sizeof(value) - 1);
	value[3] = '\n';
	assert_int_equal(load_with("LINKS", value), -FI_EINVAL);
	assert_one_line();
	assert_said("x...\": it is too long; expected all, or a comma list of shm, verbs and tcp");
}

static void misspelt_name_warns_once_with_the_nearest(void **state)
{
	static const char *const cases[][2] = {
		{ "LINK", "LINKS" },
		{ "links", "LINKS" },
		{ "PORT", "PORTS" },
		{ "TIMEOUT", "PEER_TIMEOUT" },
		{ "INTERFACE", "IFACE" },
		{ "REPROT", "REPORT" },
		{ "AUTH_KEY", "AUTH_KEY_FILE" },
		{ "UNEXPECTED_HDRS", "UNEXPECTED_HEADERS" },
	};

	for (size_t i = 0; i < rs_count_of(cases); i++) {
		char expected[256] = "";

		append_text(expected,
			    "FI_RIPSTOP_%s is not a setting and is ignored; the nearest is "
			    "FI_RIPSTOP_%s\n",
			    cases[i][0], cases[i][1]);
		assert_int_equal(load_with(cases[i][0], "1"), 0);
		assert_string_equal(said, expected);
		accepted(cases[i][0], "2");
	}
}

static void each_default_that_libfabric_is_told_is_the_real_one(void **state)
{
	struct rs_settings defaults;
	char defined[sizeof(said)];
	char name[64], fallback[64];
	size_t count = 0;

	assert_int_equal(rs_settings_load(&defaults), 0);
	said[0] = '\0';
	rs_settings_define(NULL);
	assert_said("[PEER_TIMEOUT] How long");
	memcpy(defined, said, sizeof(said));
	for (char *line = strtok(defined, "\n"); line; line = strtok(NULL, "\n"), count++) {
		assert_int_equal(sscanf(line, "[%63[A-Z_]]", name), 1);
		assert_int_equal(sscanf(strrchr(line, '('), "(default: %63[^)])", fallback), 1);
		assert_memory_equal(accepted(name, fallback), &defaults, sizeof(defaults));
	}
	assert_true(count >= 9);
}

static void pins_are_destinations_with_or_without_a_source(void **state)
{
	const struct rs_pins *pins =
		&accepted("PATHS", "ip:10.0.0.1@gid:fd00::2, 10.1.0.0/16")->paths;
	struct rs_subnet wanted[] = { subnet_of("10.0.0.1"), subnet_of("fd00::2"),
				      subnet_of("10.1.0.0/16") };

	assert_int_equal(pins->count, 2);
	assert_true(pins->items[0].has_source && !pins->items[1].has_source);
	assert_memory_equal(&pins->items[0].source, &wanted[0], sizeof(wanted[0]));
	assert_memory_equal(&pins->items[0].destination, &wanted[1], sizeof(wanted[1]));
	assert_memory_equal(&pins->items[1].destination, &wanted[2], sizeof(wanted[2]));
	/* As sysfs and ibv_devinfo write it. */
	accepted("PATHS", "GID: 0000:0000:0000:0000:0000:ffff:0a00:0001");
	assert_memory_equal(&pins->items[0].destination, &wanted[0], sizeof(wanted[0]));
	assert_int_equal(accepted("PATHS", "auto")->paths.count, 0);
	assert_refused("PATHS",
		       "eth0|10.0.0.1@|@10.0.0.1|::1@::2@::3|ip:|10.0.0.0/33|"
		       "::1,::1,::1,::1,::1,::1,::1,::1,::1,::1,::1,::1,::1,::1,::1,::1,::1");
}

static void marks_name_interfaces_or_subnets(void **state)
{
	struct rs_ip inside = ip_of("10.1.2.3"), outside = ip_of("10.2.2.3");

	assert_true(rs_interface_filter_allows(&accepted("PREFER", "ib*")->prefer, "ib0", &inside));
	assert_false(rs_interface_filter_allows(&settings.prefer, "eth0", &inside));
	assert_int_equal(settings.standby.count, 0);
	assert_true(rs_interface_filter_allows(&accepted("STANDBY", "10.1.0.0/16")->standby, "eth0",
					       &inside));
	assert_false(rs_interface_filter_allows(&settings.standby, "eth0", &outside));
	assert_int_equal(accepted("PREFER", "none")->prefer.count, 0);
	assert_refused("PREFER", "all|10.0.0.0/33");
	assert_refused("STANDBY", "all|10.0.0.0/33");
}

static void streams_and_code_point_are_whole_numbers_in_their_ranges(void **state)
{
	assert_int_equal(accepted("STREAMS", "16")->streams, 16);
	assert_int_equal(accepted("DSCP", "63")->dscp, 63);
	assert_int_equal(settings.streams, 1);
	assert_refused("STREAMS", "0|17|-1|2.5|two|4294967297");
	assert_refused("DSCP", "64|-1|0x2e|ef");
}

static int load_site_file(const char *text)
{
	enter_scratch_folder();
	write_file("ripstop.conf", text, strlen(text));
	return load_with("CONFIG", "ripstop.conf");
}

static void site_file_reads_the_same_however_it_was_typed_or_saved(void **state)
{
	static const char *const files[] = {
		"FI_RIPSTOP_IFACE=eth0,ib0\nFI_RIPSTOP_STREAMS=4\n",
		"\xef\xbb\xbfIFACE = eth0, ib0\r\n\r\nSTREAMS = 4\r\n",
		"iface=eth0,ib0\rstreams=4",
		"# it's ours\n\t; too\n  IFACE\t=\t\"eth0,ib0\"  # isn't = 1\nSTREAMS='4'#four",
		"export fi_ripstop_iface='eth0','ib0'\nSTREAMS=9\nSTREAMS=4 ; later",
		"IFACE=eth0,ib0\nSTREAMS=4\nPORTS=\nDSCP=#",
		u8"IFACE\u00a0= \u201ceth0,ib0\u201d\n\ufeffSTREAMS = \u20184\u2019\n",
	};
	struct rs_settings wanted = *accepted("IFACE", "eth0,ib0");

	wanted.streams = 4;
	for (size_t i = 0; i < rs_count_of(files); i++) {
		assert_int_equal(load_site_file(files[i]), 0);
		assert_string_equal(said, "");
		assert_memory_equal(&settings, &wanted, sizeof(wanted));
	}
}

static void hash_within_a_word_or_quotes_is_no_comment(void **state)
{
	enter_scratch_folder();
	write_file("a#b", "one", 3);
	write_file("a #b", "two", 3);
	assert_int_equal(load_site_file("AUTH_KEY_FILE = a#b"), 0);
	assert_int_equal(load_site_file("AUTH_KEY_FILE = 'a #b' # c"), 0);
	assert_true(settings.auth_key.set);
}

static void environment_overrides_the_site_file_unless_it_is_empty(void **state)
{
	setenv("FI_RIPSTOP_STREAMS", "2", 1);
	setenv("FI_RIPSTOP_DSCP", "", 1);
	assert_int_equal(load_site_file("STREAMS = many\nDSCP = 8\n"), 0);
	unsetenv("FI_RIPSTOP_STREAMS");
	unsetenv("FI_RIPSTOP_DSCP");
	assert_int_equal(settings.streams, 2);
	assert_int_equal(settings.dscp, 8);
}

static void error_in_the_site_file_names_its_line(void **state)
{
	static const char *const cases[][2] = {
		{ "#\r\n\r\nSTREAMS = 99",
		  "line 3: bad value FI_RIPSTOP_STREAMS=\"99\": expected" },
		{ "DSCP=1\nLINKS tcp", "line 2: cannot read \"LINKS tcp\": expected NAME = VALUE" },
		{ "[ripstop]", "line 1: cannot read \"[ripstop]\"" },
		{ "= tcp", "line 1: cannot read" },
		{ "\nIFACE = \"eth0",
		  "line 2: cannot read \"IFACE = \"eth0\": a quote is not closed" },
		{ "CONFIG = other", "line 1: only the environment can set" },
	};

	for (size_t i = 0; i < rs_count_of(cases); i++) {
		assert_int_equal(load_site_file(cases[i][0]), -FI_EINVAL);
		assert_said("ripstop.conf, line");
		assert_said(cases[i][1]);
		assert_one_line();
	}
}

static void unknown_name_in_the_site_file_only_warns(void **state)
{
	assert_int_equal(load_site_file("\nstream = 2\nDSCP = 3\n"), 0);
	assert_string_equal(said, "ripstop.conf, line 2: FI_RIPSTOP_STREAM is not a setting and is "
				  "ignored; the nearest is FI_RIPSTOP_STREAMS\n");
	assert_int_equal(settings.dscp, 3);
}

static void unusable_site_file_is_refused_with_the_reason(void **state)
{
	static const char *const cases[][2] = {
		{ "absent", "No such file" },
		{ "wide", "save it as UTF-8" },
		{ "fifo", "not a regular" },
		{ ".", "not a regular" },
	};

	enter_scratch_folder();
	write_file("wide", "\xff\xfe#\0\n\0", 6);
	assert_int_equal(mkfifo("fifo", 0600), 0);
	for (size_t i = 0; i < rs_count_of(cases); i++) {
		assert_int_equal(load_with("CONFIG", cases[i][0]), -FI_EINVAL);
		assert_said(cases[i][1]);
	}
	accepted("CONFIG", "None");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(defaults_hold_when_nothing_is_set),
		cmocka_unit_test(empty_value_means_the_default),
		cmocka_unit_test(case_spaces_quotes_and_trailing_litter_are_forgiven),
		cmocka_unit_test(links_are_any_of_the_three),
		cmocka_unit_test(sizes_take_units_and_fractions),
		cmocka_unit_test(durations_take_units_and_are_seconds_without),
		cmocka_unit_test(switch_and_choice_take_their_words_only),
		cmocka_unit_test(ports_are_a_range_or_one),
		cmocka_unit_test(interfaces_are_chosen_by_name_pattern_or_subnet),
		cmocka_unit_test(malformed_interface_lists_are_refused),
		cmocka_unit_test(pins_are_destinations_with_or_without_a_source),
		cmocka_unit_test(marks_name_interfaces_or_subnets),
		cmocka_unit_test(streams_and_code_point_are_whole_numbers_in_their_ranges),
		cmocka_unit_test(key_file_gives_the_key_that_a_program_would_pass),
		cmocka_unit_test(unusable_key_file_is_refused_with_the_reason),
		cmocka_unit_test(bad_value_fails_every_time_and_is_told_once),
		cmocka_unit_test(every_bad_value_is_told_in_one_load),
		cmocka_unit_test(huge_value_with_line_ends_still_gets_one_whole_line),
		cmocka_unit_test(misspelt_name_warns_once_with_the_nearest),
		cmocka_unit_test(each_default_that_libfabric_is_told_is_the_real_one),
		cmocka_unit_test(site_file_reads_the_same_however_it_was_typed_or_saved),
		cmocka_unit_test(hash_within_a_word_or_quotes_is_no_comment),
		cmocka_unit_test(environment_overrides_the_site_file_unless_it_is_empty),
		cmocka_unit_test(error_in_the_site_file_names_its_line),
		cmocka_unit_test(unknown_name_in_the_site_file_only_warns),
		cmocka_unit_test(unusable_site_file_is_refused_with_the_reason),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
