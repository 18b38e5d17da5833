/* team.c: workers share a board in a memfd, which they inherit. */
#include "team.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORKER_VARIABLE "RIPSTOP_SCALE_WORKER"
#define BOARD_DESCRIPTOR 9
#define ARGUMENT_LIMIT 64

struct board {
	pthread_barrier_t barrier;
	_Atomic int64_t total; /* of all that was ever summed */
	struct rs_name names[RS_TEAM_RANK_LIMIT];
};

struct rs_team rs_team;
static struct board *board;

static void map_board(void)
{
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED, BOARD_DESCRIPTOR, 0);
	RS_REQUIRE(board != MAP_FAILED);
}

static void make_board(size_t workers)
{
	int fd = memfd_create("board", 0);
	pthread_barrierattr_t shared;

	RS_REQUIRE(fd >= 0 && !ftruncate(fd, sizeof(*board)) && dup2(fd, BOARD_DESCRIPTOR) >= 0);
	map_board();
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	RS_REQUIRE(!pthread_barrier_init(&board->barrier, &shared, (unsigned int)workers));
}

static _Noreturn void become_worker(size_t worker, size_t hosts, char **arguments)
{
	char number[24], host[32], *command[ARGUMENT_LIMIT] = { "lab", "on", host };

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	snprintf(number, sizeof(number), "%zu", worker);
	snprintf(host, sizeof(host), "host%zu", hosts ? worker % hosts + 1 : 0);
	setenv(WORKER_VARIABLE, number, 1);
	for (size_t i = 0; arguments[i]; i++) {
		RS_REQUIRE(i + 4 < ARGUMENT_LIMIT);
		command[i + 3] = arguments[i];
	}
	if (hosts)
		arguments = command;
	RS_REQUIRE(arguments[0]);
	execvp(arguments[0], arguments);
	err(EXIT_FAILURE, "cannot run %s", arguments[0]);
}

void rs_team_start(size_t workers, size_t hosts, char **arguments)
{
	const char *number = getenv(WORKER_VARIABLE);
	int status;

	if (number) {
		map_board();
		rs_team = (struct rs_team){ rs_require_number(number), board->names };
		return;
	}
	make_board(workers);
	for (size_t worker = 0; worker < workers; worker++) {
		pid_t pid = fork();

		RS_REQUIRE(pid >= 0);
		if (!pid)
			become_worker(worker, hosts, arguments);
	}
	/* The others die with this process. */
	while (wait(&status) > 0) {
		if (status)
			errx(EXIT_FAILURE, "a worker failed, with wait status %#x", status);
	}
	exit(EXIT_SUCCESS);
}

void rs_team_meet(void)
{
	pthread_barrier_wait(&board->barrier);
}

int64_t rs_team_sum(int64_t value)
{
	int64_t before = board->total, sum;

	rs_team_meet();
	board->total += value;
	rs_team_meet();
	sum = board->total - before;
	return sum;
}

struct rs_ranks rs_team_share(struct rs_ranks ranks, size_t index, size_t parts)
{
	size_t count = ranks.end - ranks.first;

	return (struct rs_ranks){ ranks.first + count * index / parts,
				  ranks.first + count * (index + 1) / parts };
}
