/* shm.c: opening and destroying the link: its bell, its guard page and its listening socket. */
#include <errno.h>
#include <linux/membarrier.h>
#include <rdma/fi_errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/share.h"
#include "base/socket.h"
#include "link/shm/pair.h"

#define GUARD_SIZE 4096
#define GUARD_ADDRESSES UINT64_C(0x3fffffff0000)

socklen_t rs_shm_address(const struct rs_identity *identity, struct sockaddr_un *address)
{
	static const char prefix[] = "\0ripstop-";
	size_t used = sizeof(prefix) - 1;

	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	memcpy(address->sun_path, prefix, used);
	sodium_bin2hex(address->sun_path + used, sizeof(address->sun_path) - used, identity->bytes,
		       sizeof(*identity));
	return offsetof(struct sockaddr_un, sun_path) + used + 2 * sizeof(*identity);
}

static int start(struct rs_link *link)
{
	return rs_acceptor_start(&rs_shm_of(link)->acceptor);
}

static void free_shm(struct rs_shm *shm)
{
	if (shm->shows_life)
		rs_witness_take_down(shm->witness, &shm->bell->life);
	if (shm->guard)
		munmap(shm->guard, GUARD_SIZE);
	if (shm->bell)
		munmap(shm->bell, sizeof(*shm->bell));
	if (shm->bell_fd >= 0)
		close(shm->bell_fd);
	free(shm);
}

static void destroy(struct rs_link *link)
{
	struct rs_shm *shm = rs_shm_of(link);

	rs_lobby_destroy(shm);
	/* Those that are left are callers that have yet to get this end's setup. */
	for (int i = 0; i < RS_SHM_GROUPS; i++) {
		rs_list_for_each_safe(pair, &shm->groups[i], struct rs_shm_pair, node)
			rs_shm_close(&pair->path, false);
	}
	rs_shelf_destroy(&shm->shelf);
	rs_shm_sweep(&shm->sweep);
	rs_task_cancel(&shm->sweep);
	rs_timer_set(shm->agenda, &shm->retry, RS_NEVER);
	rs_timer_set(shm->agenda, &shm->review, RS_NEVER);
	rs_timer_set(shm->agenda, &shm->resumption, RS_NEVER);
	rs_timer_set(shm->agenda, &shm->view_review, RS_NEVER);
	rs_lifeline_destroy(shm);
	rs_list_remove(&shm->probe.node);
	rs_acceptor_close(&shm->acceptor);
	free_shm(shm);
}

#define SHM_OPS(piece)                                                                           \
	{                                                                                        \
		.id = RS_LINK_SHM, .lossless = true, .eager_size = 8192, .piece_size = (piece),  \
		.start = start, .dial = rs_shm_dial, .destroy = destroy, .send = rs_shm_send,    \
		.send_piece = rs_shm_send_piece, .reserve = rs_shm_reserve,                      \
		.commit = rs_shm_commit, .put_back = rs_shm_put_back, .release = rs_shm_release, \
		.expose = rs_shm_expose, .fetch = rs_shm_fetch, .fetch_now = rs_shm_fetch_now,   \
		.can_trail = rs_shm_can_trail, .trail = rs_shm_trail,                            \
		.advise_trail = rs_shm_advise_trail, .trail_whole = rs_shm_trail_whole,          \
		.wake = rs_shm_wake, .tally_unread = rs_shm_tally_unread, .fill = rs_shm_fill,   \
		.close = rs_shm_close,                                                           \
	}

const struct rs_link_ops rs_shm_ops = SHM_OPS(32768);
const struct rs_link_ops rs_shm_frugal_ops = SHM_OPS(RS_SHM_SMALL_PIECE);
const struct rs_link_ops rs_shm_shelving_ops = SHM_OPS(RS_SHM_SHELVED_PIECE);

/* The address is a hint: where it is taken or out of range, the kernel's own choice must do. */
static bool map_guard(struct rs_shm *shm)
{
	uint64_t random[2];
	void *guard;

	randombytes_buf(random, sizeof(random));
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): any address will do */
	guard = mmap((void *)(uintptr_t)(random[0] & GUARD_ADDRESSES), GUARD_SIZE,
		     PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (guard == MAP_FAILED)
		return false;
	madvise(guard, GUARD_SIZE, MADV_DONTFORK);
	shm->guard = guard;
	*shm->guard = shm->cookie = random[1];
	return true;
}

static int listen_as(const struct rs_identity *identity)
{
	struct sockaddr_un address;
	socklen_t length = rs_shm_address(identity, &address);
	int fd = rs_socket_open(AF_UNIX, SOCK_SEQPACKET), error;

	if (fd < 0 || (!bind(fd, (struct sockaddr *)&address, length) && !listen(fd, INT32_MAX)))
		return fd;
	error = -errno;
	rs_socket_close(fd);
	return error;
}

int rs_shm_open(const struct rs_shm_attr *attr, struct rs_link **link)
{
	struct rs_shm *shm = malloc(sizeof(*shm));
	int fd;

	if (!shm)
		return -FI_ENOMEM;
	*shm = (struct rs_shm){
		.link.ops = &rs_shm_ops,
		.probe = { .poll = rs_shm_poll, .arm = rs_shm_arm, .patient = true },
		.poller = attr->poller,
		.shares_core = attr->shares_core,
		.agenda = attr->agenda,
		.identity = *attr->identity,
		.direct = attr->direct,
		.witness = attr->witness,
		.barriers =
			!syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0),
		.bell_fd = rs_share_make("ripstop-bell", sizeof(*shm->bell)),
	};
	fd = shm->bell_fd;
	if (fd >= 0) {
		shm->bell = rs_share_map(fd, sizeof(*shm->bell));
		fd = shm->bell && map_guard(shm) ? listen_as(attr->identity) : -FI_ENOMEM;
	}
	if (fd < 0) {
		free_shm(shm);
		return fd;
	}
	rs_acceptor_init(&shm->acceptor, fd, attr->poller, attr->agenda, rs_shm_accepted);
	rs_list_init(&shm->probe.node);
	rs_list_init(&shm->active);
	rs_list_init(&shm->closed);
	for (int i = 0; i < RS_SHM_GROUPS; i++)
		rs_list_init(&shm->groups[i]);
	rs_task_init(&shm->sweep, rs_shm_sweep);
	rs_timer_init(&shm->retry, rs_shm_retry);
	rs_list_init(&shm->paused);
	rs_timer_init(&shm->resumption, rs_shm_resume);
	rs_timer_init(&shm->view_review, rs_view_review);
	rs_lobby_init(shm);
	rs_allowance_init(shm);
	rs_shelf_init(&shm->shelf);
	rs_lifeline_init(shm);
	*link = &shm->link;
	return 0;
}
