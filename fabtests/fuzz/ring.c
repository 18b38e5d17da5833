/* ring.c: a target: two endpoints at work over shm, while all they share is scribbled on. */
#include <errno.h>
#include <unistd.h>

#include "link/shm/pair.h"
#include "node.h"

const char fuzz_name[] = "ring";
const char *const fuzz_goals[] = { "a message is received",	      "a peer writes to a region",
				   "a large send completes",	      "a reader pulls",
				   "a reader does without the guard", "a writer pushes",
				   "a peer is dropped for bad bytes", NULL };

static struct node nodes[2];
static struct rs_poller pollers[2];
static struct rs_shm *links[2];
static struct rs_witness witness; /* nobody swears in: an input says which signs are up */

/* The peer is in no call, since it is this thread. */
bool __wrap_rs_lifeline_wait(struct rs_shm_pair *pair)
{
	return false;
}

static bool is_a_guard(const void *address)
{
	for (size_t i = 0; i < rs_count_of(links); i++)
		if (links[i] && address == links[i]->guard)
			return true;
	return false;
}

/* The first stretch may be the peer's guard. It may name any address of its own for the rest. */
static ssize_t copy(const struct iovec *here, const struct iovec *there, size_t count, bool writes)
{
	bool guarded = writes || (here->iov_len == sizeof(uint64_t) &&
				  !loan_covers(here->iov_base, here->iov_len, true));
	size_t copied = guarded ? here->iov_len : 0;

	if (guarded && !writes && is_a_guard(there->iov_base))
		memcpy(here->iov_base, there->iov_base, here->iov_len);
	for (size_t i = guarded; i < count; copied += here[i++].iov_len) {
		size_t length = here[i].iov_len;

		if (!length)
			continue;
		fuzz_check(loan_covers(here[i].iov_base, length, !writes),
			   "a direct copy touches memory that is not lent for it");
		if (!loan_covers(there[i].iov_base, length, writes))
			break;
		memmove(writes ? there[i].iov_base : here[i].iov_base,
			writes ? here[i].iov_base : there[i].iov_base, length);
		fuzz_reach(!guarded, "a reader does without the guard");
		fuzz_reach(length, writes ? "a writer pushes" : "a reader pulls");
	}
	return (ssize_t)copied;
}

ssize_t __wrap_process_vm_readv(pid_t process, const struct iovec *here, unsigned long here_count,
				const struct iovec *there, unsigned long there_count,
				unsigned long flags)
{
	return copy(here, there, here_count, false);
}

ssize_t __wrap_process_vm_writev(pid_t process, const struct iovec *here, unsigned long here_count,
				 const struct iovec *there, unsigned long there_count,
				 unsigned long flags)
{
	return copy(here, there, here_count, true);
}

static void poll_one(size_t side)
{
	if (!links[side])
		return;
	rs_poller_check(&pollers[side]);
	rs_poller_probe(&pollers[side]);
	node_settle(&nodes[side]);
}

static void poll_both(void)
{
	for (size_t turn = 0; turn < 6; turn++)
		poll_one(turn % 2);
}

static struct rs_shm_pair *find_pair(size_t side)
{
	for (size_t i = 0; i < RS_SHM_GROUPS; i++)
		rs_list_for_each(pair, &links[side]->groups[i], struct rs_shm_pair, node)
			if (pair->segment)
				return pair;
	return NULL;
}

static void change_word(void *memory, size_t size, uint64_t offset)
{
	uint64_t *word = (uint64_t *)memory + offset % (size / sizeof(*word));
	uint8_t how = fuzz_byte();
	uint64_t number = fuzz_number() << (how >> 2);

	*word = how % 4 == 0 ? number : how % 4 == 1 ? *word ^ number : *word + number;
}

static void scribble(size_t side)
{
	struct rs_shm_pair *pair = find_pair(side);
	uint8_t where = fuzz_byte() % 8;
	uint64_t offset = fuzz_number();

	if (!pair)
		return;
	if (where < 3)
		change_word(pair->segment->rings[pair->in - pair->segment->ways], RS_RING_SIZE,
			    pair->rings.reader.tail / 8 + offset);
	else if (where == 3)
		change_word(pair->rings.writer.bytes, RS_RING_SIZE,
			    pair->rings.writer.head / 8 + offset);
	else if (where < 6)
		change_word(pair->in->jobs, sizeof(pair->in->jobs), offset);
	else if (where == 6)
		change_word(pair->in, sizeof(*pair->in),
			    offset / 8 * RS_SHM_APART / 8 + offset % 8);
	else
		change_word(links[side]->bell, sizeof(*links[side]->bell),
			    offset * RS_SHM_APART / 8);
}

static void open_side(size_t side, bool direct)
{
	struct rs_hub_attr attr = { .kind = RS_HUB_PRIVATE };
	struct rs_hub *hub = &nodes[side].endpoint.hub;
	const struct rs_shm_attr shm = { .poller = &pollers[side],
					 .agenda = &nodes[side].site.agenda,
					 .identity = &hub->identity,
					 .shares_core = &nodes[side].site.shares_core,
					 .witness = &witness,
					 .direct = direct };
	pid_t process = getpid();
	struct rs_link *link;

	memcpy(attr.seed, &process, sizeof(process));
	node_open(&nodes[side], 1 + side, &attr);
	fuzz_check(!rs_poller_open(&pollers[side]) && !rs_shm_open(&shm, &link),
		   "the link cannot be opened");
	links[side] = rs_shm_of(link);
	rs_hub_add_link(hub, link);
	fuzz_check(!rs_hub_start(hub), "a hub cannot be started");
}

void fuzz_run(void)
{
	uint8_t shape = fuzz_byte();

	for (size_t side = 0; side < 2; side++)
		open_side(side, !(shape & 4));
	for (size_t side = 0; side < 2; side++) {
		pollers[side].spinning = shape >> side & 1;
		nodes[side].site.shares_core = shape >> (3 + side) & 1;
		links[side]->bell->life.futex = links[side]->bell->life.thread =
			shape >> (5 + side) & 1;
		rs_hub_name(&nodes[!side].endpoint.hub, &nodes[side].peers[0]);
		node_insert(&nodes[side], 0);
	}
	while (fuzz_left()) {
		uint8_t choice = fuzz_byte() % 32;
		size_t side = choice % 2;

		if (choice < 12)
			node_act(&nodes[side]);
		else if (choice < 18)
			scribble(side);
		else if (choice < 24)
			poll_one(side);
		else if (choice < 26)
			rs_poller_arm(&pollers[side]);
		else
			poll_both();
	}
	for (size_t side = 0; side < 2; side++) {
		node_destroy(&nodes[side], poll_both);
		links[side] = NULL;
		rs_poller_close(&pollers[side]);
	}
	loan_settle_all();
}
