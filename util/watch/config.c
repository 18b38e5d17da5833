/* config.c: `ripstop config`: each setting, its value, and where that came from. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/settings.h"
#include "grid.h"
#include "json.h"
#include "options.h"
#include "screen.h"
#include "watch/commands.h"

struct report {
	struct rs_settings_listener listener;
	json_t *json;
};

static json_t *json_of(struct rs_settings_listener *listener)
{
	return rs_container_of(listener, struct report, listener)->json;
}

static void on_problem(struct rs_settings_listener *listener, bool fatal, const char *text)
{
	json_array_append_new(json_object_get(json_of(listener), "problems"),
			      json_pack("{sb so}", "fatal", fatal, "text", rs_json_text(text)));
}

static void on_site_file(struct rs_settings_listener *listener, const char *path, bool exists)
{
	json_object_set_new(json_of(listener), "site_file",
			    json_pack("{so sb}", "path", rs_json_text(path), "exists", exists));
}

static void on_chosen(struct rs_settings_listener *listener, const struct rs_setting_choice *choice)
{
	static const char *const sources[] = {
		[RS_FROM_DEFAULT] = "default",
		[RS_FROM_SITE_FILE] = "site_file",
		[RS_FROM_ENVIRONMENT] = "environment",
	};

	json_array_append_new(
		json_object_get(json_of(listener), "settings"),
		json_pack("{ss so ss so sb ss ss ss}", "name", choice->name, "value",
			  rs_json_text(choice->value), "source", sources[choice->source], "line",
			  rs_json_known(choice->line), "valid", choice->valid, "default",
			  choice->fallback, "help", choice->help, "allowed", choice->allowed));
}

static void add_setting(struct rs_grid *grid, const json_t *setting)
{
	bool usual = rs_json_is(setting, "source", "default");
	bool valid = rs_json_get_flag(setting, "valid");

	rs_grid_add(grid, RS_TONE_PLAIN, "%s", rs_json_get_text(setting, "name"));
	rs_grid_add(grid,
		    !valid  ? RS_TONE_BAD
		    : usual ? RS_TONE_PLAIN
			    : RS_TONE_HEADING,
		    "%s%s", rs_json_get_text(setting, "value"), valid ? "" : " (bad)");
	if (rs_json_is(setting, "source", "site_file"))
		rs_grid_add(grid, RS_TONE_PLAIN, "site file, line %" PRIu64,
			    rs_json_get_number(setting, "line"));
	else
		rs_grid_add(grid, usual ? RS_TONE_FAINT : RS_TONE_PLAIN, "%s",
			    rs_json_get_text(setting, "source"));
}

static void print(const json_t *report)
{
	const json_t *file = json_object_get(report, "site_file");
	struct rs_grid *grid = rs_grid_open("SETTING|VALUE|FROM");

	rs_json_each(setting, report, "settings")
		add_setting(grid, setting);
	rs_grid_print(grid, 0);
	putchar('\n');
	if (json_is_null(file))
		rs_screen_line(RS_TONE_PLAIN, "No site file is read.");
	else
		rs_screen_line(RS_TONE_PLAIN, "The site file is %s%s.",
			       rs_json_get_text(file, "path"),
			       rs_json_get_flag(file, "exists") ? "" : ", which does not exist");
	rs_json_each(problem, report, "problems") {
		bool fatal = rs_json_get_flag(problem, "fatal");

		rs_screen_line(fatal ? RS_TONE_BAD : RS_TONE_WARNING, "%s: %s",
			       fatal ? "error" : "warning", rs_json_get_text(problem, "text"));
	}
}

static int run(char **arguments)
{
	bool json = false;
	const struct rs_option options[] = { { "json", .flag = &json }, { 0 } };
	struct report report = {
		.listener = { on_problem, on_site_file, on_chosen },
		.json = json_pack("{sn s[] s[]}", "site_file", "settings", "problems"),
	};
	struct rs_settings settings;
	int error;

	rs_options_limit_operands(rs_options_take(&rs_command_config, options, arguments), 0);
	error = rs_settings_explain(&settings, &report.listener);
	if (json)
		rs_json_print(json_incref(report.json));
	else
		print(report.json);
	json_decref(report.json);
	return error ? RS_EXIT_NO : EXIT_SUCCESS;
}

const struct rs_command rs_command_config = {
	.name = "config",
	.summary = "show each setting, its value, and where that came from",
	.help = "usage: ripstop config [--json]\n"
		"\n"
		"Shows the settings that a job would get if it were started from this shell:\n"
		"from the environment, or else from the site file, or else the default.\n"
		"\n"
		"  --json  print the report as JSON\n"
		"\n"
		"It exits 1 if a job would not start with them. ripstop.conf(5) says more.\n"
		"\n"
		"Example, to check a site file before it is installed:\n"
		"  FI_RIPSTOP_CONFIG=./ripstop.conf ripstop config\n",
	.run = run,
};
