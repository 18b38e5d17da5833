/* memory.c: nothing that a peer sent is lost for want of memory, and no peer can use it all up. */
#include "channel/frames.h"
#include "channel/lane.h"
#include "pair.h"

#define KEY 7
#define OFFERED (128 * SIM_KIB)
/* More than the stock has blocks, and more than a new queue has places. */
#define OFFERS (2 * (size_t)RS_STOCK_COUNT)
#define ENTRIES 400
#define SHORTAGE (100 * MS)

static struct rs_area area;

static void open_region(void)
{
	static char bytes[OFFERED];

	sim_pair_enter(1);
	rs_region_init(&area.region, &(struct iovec){ bytes, sizeof(bytes) }, 1, 0,
		       FI_REMOTE_READ | FI_REMOTE_WRITE);
	rs_area_init(&area);
	rs_keys_insert(&sim_hosts[1].memory.keys, &area.region, KEY);
}

static void close_region(void)
{
	sim_pair_enter(1);
	rs_area_revoke(&sim_hosts[1].memory, &area);
	rs_region_fini(&area.region);
}

static void write_with_data(fi_addr_t address)
{
	static uint64_t word;
	struct rs_request write = { .kind = RS_REQUEST_WRITE,
				    .flags = FI_COMPLETION | FI_REMOTE_CQ_DATA,
				    .address = address,
				    .payload = { 1, sizeof(word), { { &word, sizeof(word) } } },
				    .range_count = 1,
				    .ranges = { { .length = sizeof(word), .key = KEY } } };

	sim_check(!sim_party_post(sim_pair_enter(0), &write), "a write is refused");
}

static void writes_wait_for_room_in_the_queue_of_their_own_context(void)
{
	struct sim_party *initiator = &sim_sides[0].party;
	static struct rs_completions queue;

	sim_setup.further_receivers = 1;
	sim_pair_open();
	initiator->directory.context_bits = 1;
	rs_endpoint_set_directory(&initiator->endpoint, &initiator->directory);
	sim_pair_greet();
	open_region();
	sim_check(!rs_completions_init(&queue, 0), "a queue cannot be made");
	sim_pair_enter(1)->endpoint.receivers[1].completions = &queue;

	sim_strike(SIM_FAULT_NO_MEMORY, 1, 0, SHORTAGE);
	for (size_t i = 0; i < ENTRIES; i++)
		write_with_data(fi_rx_addr(1, 1, 1));
	sim_pass(2 * RS_SECOND);
	sim_check(sim_sides[0].successes == ENTRIES && rs_completions_count(&queue) == ENTRIES,
		  "%zu writes complete, with %zu entries at their target", sim_sides[0].successes,
		  rs_completions_count(&queue));

	sim_pair_enter(1)->endpoint.receivers[1].completions = NULL;
	rs_completions_destroy(&queue);
	close_region();
}

static void send_early(size_t count, size_t size)
{
	for (size_t i = 0; i < count; i++)
		sim_pair_send(0, size);
	sim_pass(100 * MS);
}

static void expect_delivered(size_t count)
{
	sim_check(sim_sides[0].successes == count && sim_sides[1].successes == count,
		  "of %zu messages, %zu are sent and %zu received", count, sim_sides[0].successes,
		  sim_sides[1].successes);
}

static void expect_all_once_memory_is_back(size_t count, size_t size)
{
	sim_pass(2 * SHORTAGE);
	sim_check(!sim_pair_receive(1, count * size, FI_MULTI_RECV), "a receive is refused");
	sim_pass(2 * RS_SECOND);
	expect_delivered(count);
}

static void post_multi_receive_in_a_shortage(size_t count, size_t size)
{
	bool refused;

	sim_pair_open();
	sim_pair_greet();
	send_early(count, size);
	sim_strike(SIM_FAULT_NO_MEMORY, 1, 0, SHORTAGE);
	/* Under AddressSanitizer no pool has a spare receive. */
	refused = sim_pair_receive(1, count * size, FI_MULTI_RECV) == -FI_ENOMEM;
	expect_all_once_memory_is_back(count, size);
	sim_check(refused || (sim_sides[1].errors == 1 &&
			      sim_sides[1].cause == FI_RIPSTOP_CAUSE_NO_MEMORY),
		  "the buffer does not end with one error");
}

static void multi_receive_leaves_the_offers_that_it_cannot_fetch(void)
{
	post_multi_receive_in_a_shortage(OFFERS, OFFERED);
}

static void multi_receive_leaves_the_messages_that_it_cannot_report(void)
{
	post_multi_receive_in_a_shortage(ENTRIES, 8);
}

static void offers_of_a_stranger_outlast_its_insertion_in_a_shortage(void)
{
	sim_pair_open();
	for (size_t i = 0; i < OFFERS; i++)
		sim_check(!sim_pair_receive(1, OFFERED, 0), "a receive is refused");
	sim_party_remove(sim_pair_enter(1), &sim_sides[0].party);
	send_early(OFFERS, OFFERED);
	sim_strike(SIM_FAULT_NO_MEMORY, 1, 0, SHORTAGE);
	sim_party_insert(sim_pair_enter(1), &sim_sides[0].party);
	expect_all_once_memory_is_back(OFFERS, OFFERED);
}

/* Side 0 calls without its first address, by which alone side 1 would know a service. */
static void regain_an_address_in_a_shortage(enum rs_hub_kind kind, size_t count, bool spend_stock)
{
	sim_traffic_choose_setup((const uint64_t[]){ 1000, 1000, 0 });
	sim_setup.layout = SIM_ONE_SUBNET;
	sim_pair_open_as(kind);
	sim_strike(SIM_FAULT_SET_DOWN, 0, 1, RS_SECOND + SHORTAGE / 2);
	sim_pass(100 * MS);
	for (size_t i = 0; i < count; i++)
		sim_check(!sim_pair_receive(1, OFFERED, 0), "a receive is refused");
	send_early(count, OFFERED);
	sim_pass(800 * MS);
	sim_check(kind == RS_HUB_SERVICE ? !rs_list_empty(&sim_sides[1].party.endpoint.strangers)
					 : sim_sides[1].successes == count,
		  "the call does not get through before the address is back");

	sim_strike(SIM_FAULT_NO_MEMORY, 1, 0, SHORTAGE);
	if (spend_stock)
		rs_stock_destroy(&sim_hosts[1].site.stock);
	sim_pass(2 * RS_SECOND);
	sim_check(!sim_sides[1].errors && !sim_sides[1].losses, "%zu errors and %zu losses: %s",
		  sim_sides[1].errors, sim_sides[1].losses,
		  rs_cause_text(sim_sides[1].cause ?: sim_sides[1].loss));
	expect_delivered(count);
	sim_check(sim_pair_peer(1)->channel.contact_count == 2, "the new address is never learnt");
}

static void address_that_names_a_stranger_waits_for_memory_to_fetch_its_offers(void)
{
	regain_an_address_in_a_shortage(RS_HUB_SERVICE, OFFERS, false);
}

static void new_address_ends_no_channel_when_the_stock_is_spent(void)
{
	regain_an_address_in_a_shortage(RS_HUB_PRIVATE, 1, true);
}

/* As from a peer that takes no notice of what comes back. Returns the most that its target held. */
static size_t flood_with_reads(size_t count, uint64_t length)
{
	struct rs_channel *channel;
	struct {
		struct rs_wire_envelope envelope;
		struct rs_wire_access access;
		struct rs_wire_range range;
	} frame = { .access = { .head.type = RS_FRAME_READ, .range_count = 1 },
		    .range = { .length = length, .key = KEY } };

	sim_pair_open();
	sim_pair_greet();
	open_region();
	channel = &sim_pair_peer(1)->channel;
	while (frame.access.id++ < count && channel->state == RS_CHANNEL_OPEN) {
		frame.envelope.sequence = channel->received;
		rs_frames_arrive_numbered(channel->primary->path, &frame, sizeof(frame));
	}
	close_region();
	return sim_hosts[1].account->peak;
}

static void peer_that_acknowledges_no_answer_is_dropped(void)
{
	flood_with_reads(128 * SIM_MIB / RS_INJECT_SIZE, RS_INJECT_SIZE);
	sim_pass(MS);
	sim_check(sim_sides[1].losses == 1 && sim_sides[1].loss == FI_RIPSTOP_CAUSE_PROTOCOL,
		  "the peer is not dropped");
}

static void reads_that_are_never_pulled_hold_bounded_memory(void)
{
	size_t peak = flood_with_reads(100000, OFFERED);

	sim_check(peak < 32 * SIM_MIB, "the target holds %zu bytes", peak);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		PAIR_STORY(writes_wait_for_room_in_the_queue_of_their_own_context),
		PAIR_STORY(multi_receive_leaves_the_offers_that_it_cannot_fetch),
		PAIR_STORY(multi_receive_leaves_the_messages_that_it_cannot_report),
		PAIR_STORY(offers_of_a_stranger_outlast_its_insertion_in_a_shortage),
		PAIR_STORY(address_that_names_a_stranger_waits_for_memory_to_fetch_its_offers),
		PAIR_STORY(new_address_ends_no_channel_when_the_stock_is_spent),
		PAIR_STORY(peer_that_acknowledges_no_answer_is_dropped),
		PAIR_STORY(reads_that_are_never_pulled_hold_bounded_memory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
