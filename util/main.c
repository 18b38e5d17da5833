/* main.c: the `ripstop` command, which hands over to a subcommand. */
#include "config.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "json.h"
#include "options.h"
#include "screen.h"
#include "text.h"
#include "watch/commands.h"

static const struct rs_command *const commands[] = {
	&rs_command_run,   &rs_command_env,	&rs_command_devices, &rs_command_doctor,
	&rs_command_ping,  &rs_command_perf,	&rs_command_status,  &rs_command_top,
	&rs_command_drain, &rs_command_undrain, &rs_command_config,
};

static void print_help(FILE *stream)
{
	fputs("usage: ripstop COMMAND [ARGUMENT...]\n"
	      "       ripstop --help | --version\n"
	      "\n"
	      "Runs MPI and libfabric programs over the Ripstop provider, and shows what the\n"
	      "network does.\n"
	      "\n"
	      "Commands:\n",
	      stream);
	for (size_t i = 0; i < rs_count_of(commands); i++)
		fprintf(stream, "  %-9s%s\n", commands[i]->name, commands[i]->summary);
	fputs("\n"
	      "Example:\n"
	      "  ripstop run mpirun -n 4 ./app\n"
	      "\n"
	      "`ripstop COMMAND --help` and ripstop(1) say more.\n",
	      stream);
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return RS_EXIT_USAGE;
	}
	if (rs_items_have("-h --help", ' ', argv[1])) {
		print_help(stdout);
		return rs_screen_finish(EXIT_SUCCESS);
	}
	if (rs_items_have("-V --version", ' ', argv[1])) {
		puts(PACKAGE_STRING);
		return rs_screen_finish(EXIT_SUCCESS);
	}
	if (sodium_init() < 0)
		rs_fail(RS_EXIT_FAILED, "libsodium could not be initialised");
	rs_json_prepare();
	for (size_t i = 0; i < rs_count_of(commands); i++) {
		if (!strcmp(argv[1], commands[i]->name))
			return rs_screen_finish(commands[i]->run(argv + 2));
	}
	rs_usage_error("unknown %s '%s'", *argv[1] == '-' ? "option" : "command", argv[1]);
}
