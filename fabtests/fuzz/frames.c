/* frames.c: a target: what a peer sends once it is authenticated, among the program's own calls. */
#include "rogue.h"

const char fuzz_name[] = "frames";
const char *const fuzz_goals[] = { "a message is received",
				   "a peer writes to a region",
				   "a read or a fetch completes",
				   "a large send completes",
				   "a piece lands",
				   "a trail fills a message that waits",
				   "a piece is pulled",
				   "a buffer is fetched",
				   "a peer is dropped for bad bytes",
				   NULL };

static struct node node;

static void shake_hands(struct puppet_path *path)
{
	while (path && path->open && path->stage < 2)
		rogue_shake(path, false);
}

static void step(bool near)
{
	uint8_t choice = fuzz_byte() % 16;
	struct puppet_path *path;

	if (choice >= 11) {
		node_act(&node);
		return;
	}
	path = choice == 10 ? puppet_call(near, fuzz_byte() % 2) : puppet_choose();
	if (!path || !path->admitted)
		shake_hands(path);
	else if (choice < 7)
		rogue_send_frame(path);
	else if (choice == 7)
		rogue_send_piece(path);
	else
		puppet_stir(path);
	node_settle(&node);
}

void fuzz_run(void)
{
	static const uint64_t orders[] = { 0, FI_ORDER_RAW | FI_ORDER_WAW | FI_ORDER_SAW,
					   FI_ORDER_STRICT | FI_ORDER_DATA, 0 };
	uint8_t shape = fuzz_byte();

	node_open(&node, 1, &(struct rs_hub_attr){ .kind = RS_HUB_PRIVATE });
	node.sender.order = orders[shape >> 6];
	puppet_open(&node.endpoint.hub, shape & 1);
	rogue_open(&node, &node.endpoint.hub, true);
	if (!(shape & 2))
		node_insert(&node, 0);
	if (!(shape & 4))
		shake_hands(puppet_call(shape & 1, 0));
	node_settle(&node);
	while (fuzz_left())
		step(shape & 1);
	node_destroy(&node, NULL);
	loan_settle_all();
}
