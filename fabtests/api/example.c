/* example.c: runs the RPC server and client of contrib/examples as a user would. */
#include <sys/wait.h>

#include "rig/rig.h"

/* The next child's command: a program in contrib/examples, and its arguments. */
static char *const *command;

static void become_example(struct rs_child *parent)
{
	char *path;

	RS_REQUIRE(asprintf(&path, "%s/contrib/examples/%s", getenv("RIPSTOP_BUILD") ?: ".",
			    command[0]) > 0);
	dup2(parent->socket, STDOUT_FILENO);
	execv(path, command);
	rs_test_fail("cannot run %s: %m", path);
}

#define START(...) (command = (char *const[]){ __VA_ARGS__, NULL }, rs_child_start(become_example))

static void expect_line(struct rs_child *child, const char *expected)
{
	size_t length = strlen(expected);
	char *line = rs_bytes_blank(length + 1);

	rs_child_hear(child, line, length + 1);
	rs_bytes_expect(line, expected, length);
	assert_int_equal(line[length], '\n');
}

RS_TEST(server_answers_clients_through_their_windows)
{
	const size_t size = 100000;
	char *lower = memset(rs_bytes_blank(size), 'q', size);
	char *upper = memset(rs_bytes_blank(size), 'Q', size);
	struct rs_port port = rs_port_find();
	struct rs_child server, first, second;
	char address[32], banner[64];

	lower[size - 1] = upper[size - 1] = '\0';
	snprintf(address, sizeof(address), "%s:%s", rs_test_address(), port.text);
	snprintf(banner, sizeof(banner), "listening on %s", address);
	setenv("FI_RIPSTOP_REPORT", "1", 1);
	server = START("rpc_server", address, "4");
	expect_line(&server, banner);
	first = START("rpc_client", address, "a tear", "", "does not spread");
	second = START("rpc_client", address, lower);
	expect_line(&second, upper);
	expect_line(&first, "A TEAR");
	expect_line(&first, "");
	expect_line(&first, "DOES NOT SPREAD");
	rs_child_join(&first);
	rs_child_join(&second);
	rs_child_join(&server);
	/* The server's report: one read and one write for each call. */
	assert_int_equal(rs_test_count_lines(" messages=3 rma=6 "), 1);
	assert_int_equal(rs_test_count_lines(" messages=1 rma=2 "), 1);
}

RS_TEST_ONCE(address_without_a_port_is_explained)
{
	struct rs_child client = START("rpc_client", RS_LOOPBACK, "text");
	int status;

	RS_RETURNS(client.pid, waitpid(client.pid, &status, 0));
	close(client.socket);
	assert_true(WIFEXITED(status) && WEXITSTATUS(status) == EXIT_FAILURE);
	assert_int_equal(rs_test_count_lines("HOST:PORT"), 1);
}
