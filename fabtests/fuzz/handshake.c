/*
 * handshake.c: a target: calls to and from each kind of endpoint, by insiders and by strangers.
 *
 * No stranger is admitted, nor anyone whose card was changed after it was sealed.
 */
#include "rogue.h"

const char fuzz_name[] = "handshake";
const char *const fuzz_goals[] = { "a caller is admitted", "a callee is admitted",
				   "a request to connect arrives",
				   "a stranger's card is turned away", NULL };

static struct node node;
static struct rs_hub passive;
static struct rs_knock *knocks[4];
static bool insider;

static void on_knock(struct rs_hub *hub, struct rs_knock *knock)
{
	fuzz_check(insider, "a stranger's request to connect is reported");
	fuzz_touch(knock->invitation.caller.data, knock->invitation.caller.data_length);
	fuzz_reach(true, "a request to connect arrives");
	fuzz_pick(knocks) = knock;
}

static void answer_knock(void)
{
	struct rs_knock **knock = &fuzz_pick(knocks);
	struct rs_introduction acceptor;

	if (!*knock)
		return;
	rs_introduction_make(&acceptor, &node.endpoint.hub, NULL, 0);
	if (fuzz_rarely())
		rs_knock_reject(*knock, "no", 2);
	else
		rs_knock_accept(*knock, &acceptor);
	*knock = NULL;
}

static void send_junk(struct puppet_path *path)
{
	size_t length;
	void *bytes = fuzz_block(1024, &length);

	/* It may pass for a hello or a challenge, of which the peer then knows nothing. */
	path->stage++;
	puppet_deliver(path, bytes, length);
	free(bytes);
}

static void step(void)
{
	uint8_t choice = fuzz_byte() % 16;
	struct puppet_path *path =
		choice < 3 ? puppet_call(choice == 2, fuzz_byte() % 3) : puppet_choose();

	if (choice >= 13) {
		node_act(&node);
	} else if (choice == 12) {
		answer_knock();
	} else if (!path) {
		return;
	} else if (choice == 11) {
		puppet_stir(path);
	} else if (path->admitted) {
		rogue_send_frame(path);
	} else if (choice == 10) {
		puppet_start_piece(path, &(struct rs_piece){ .sink = 1, .length = 1 });
	} else if (choice == 9) {
		send_junk(path);
	} else {
		rogue_shake(path, choice % 2);
		fuzz_reach(!insider && path->stage == 2 && !path->open,
			   "a stranger's card is turned away");
	}
	node_settle(&node);
}

void fuzz_run(void)
{
	static const struct rs_hub_events events = { .knocked = on_knock };
	uint8_t shape = fuzz_byte();
	struct rs_hub_attr attr = { .kind = shape % 4 };
	struct rs_hub *hub = attr.kind == RS_HUB_PASSIVE ? &passive : &node.endpoint.hub;

	insider = !(shape & 4);
	/* With no auth key, whoever knows the address of a service is an insider. */
	attr.auth_key.set = (shape & 8) || (!insider && attr.kind != RS_HUB_PRIVATE);
	attr.auth_key.digest[0] = attr.auth_key.set;
	memset(knocks, 0, sizeof(knocks));
	if (hub == &passive) {
		node_open(&node, 1, &(struct rs_hub_attr){ .kind = RS_HUB_CONNECTED });
		rs_hub_init(hub, &node.site, &attr, &events);
	} else {
		node_open(&node, 1, &attr);
	}
	puppet_open(hub, shape & 16);
	rogue_open(&node, hub, insider);
	if (attr.kind == RS_HUB_CONNECTED)
		rs_endpoint_connect(&node.endpoint, &node.peers[1], "hello", 5);
	if (!insider && !attr.auth_key.set)
		node.peers[1] = (struct rs_name){ 0 };
	node_insert(&node, 0);
	node_insert(&node, 1);
	node_settle(&node);
	while (fuzz_left())
		step();
	if (hub == &passive) {
		rs_hub_close(hub);
		rs_hub_destroy(hub);
	}
	node_destroy(&node, NULL);
	loan_settle_all();
}
