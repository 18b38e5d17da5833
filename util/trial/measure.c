/* measure.c: the end that leads orders each batch, and keeps the time. */
#include "trial/measure.h"

#include <rdma/fi_errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "command.h"
#include "human.h"
#include "screen.h"
#include "trial/pattern.h"

#define WINDOW 64
#define WINDOW_BYTES (64 << 20)
#define BATCHES 5
#define PATIENT_POLLS 4096
#define ORDER_ROOM 4096

enum tag {
	DATA_TAG,
	ORDER_TAG,
};

enum kind {
	PREPARE,
	PING_PONG,
	STREAM,
	VERIFY,
	FINISH,
};

struct order {
	uint64_t kind, size, count;
};

struct run {
	const struct rs_measure_attr *attr;
	struct rs_stream *parent;
	struct rs_station station;
	fi_addr_t peer;
	struct order *order;
	uint8_t *out, *in;
	struct fi_context2 contexts[WINDOW];
	size_t outstanding;
	uint64_t empty_polls, idle_since, last_told;
};

/* The clock is read only after a long wait, so it costs the figures nothing. */
static RS_COLD void wait_on(struct run *run)
{
	uint64_t now = rs_clock_now();

	if (run->empty_polls == PATIENT_POLLS)
		run->idle_since = now;
	if (now > run->idle_since + run->attr->timeout)
		rs_fail(RS_EXIT_FAILED, "no answer in %s",
			rs_human_duration(run->attr->timeout).text);
	sched_yield();
}

static void progress(struct run *run)
{
	struct fi_cq_tagged_entry entries[WINDOW];
	ssize_t count = fi_cq_read(run->station.cq, entries, WINDOW);
	void *context;

	if (count > 0) {
		run->outstanding -= count;
		run->empty_polls = 0;
	} else if (count == -FI_EAVAIL) {
		rs_fail(RS_EXIT_FAILED, "%s", rs_station_take_error(&run->station, &context));
	} else if (count && count != -FI_EAGAIN) {
		rs_fail(RS_EXIT_FAILED, "cannot read the queue: %s", fi_strerror((int)-count));
	} else if (!(++run->empty_polls % PATIENT_POLLS)) {
		wait_on(run);
	}
}

static bool must_retry(struct run *run, ssize_t status)
{
	if (status == -FI_EAGAIN)
		progress(run);
	else if (status)
		rs_fail(RS_EXIT_FAILED, "cannot post an operation: %s", fi_strerror((int)-status));
	return status;
}

/* A small message is injected, as an MPI would. */
static void post_send(struct run *run, const void *buffer, size_t size, enum tag tag, size_t slot)
{
	struct rs_station *station = &run->station;
	bool injects = size <= station->info->tx_attr->inject_size;

	while (must_retry(run, injects ? fi_tinject(station->ep, buffer, size, run->peer, tag)
				       : fi_tsend(station->ep, buffer, size, station->descriptor,
						  run->peer, tag, &run->contexts[slot])))
		continue;
	run->outstanding += !injects;
}

static void post_receive(struct run *run, void *buffer, size_t size, enum tag tag, size_t slot)
{
	while (must_retry(run, fi_trecv(run->station.ep, buffer, size, run->station.descriptor,
					FI_ADDR_UNSPEC, tag, 0, &run->contexts[slot])))
		continue;
	run->outstanding++;
}

static void drain(struct run *run)
{
	while (run->outstanding)
		progress(run);
}

/* Passes the order from the end that leads, or back to it. */
static void pass(struct run *run, bool from_leader)
{
	if (run->attr->leads == from_leader)
		post_send(run, run->order, sizeof(*run->order), ORDER_TAG, 0);
	else
		post_receive(run, run->order, sizeof(*run->order), ORDER_TAG, 0);
	drain(run);
}

static void ping_pong(struct run *run, size_t size, uint64_t count)
{
	while (count--) {
		if (run->attr->leads)
			post_send(run, run->out, size, DATA_TAG, 1);
		post_receive(run, run->in, size, DATA_TAG, 0);
		drain(run);
		if (!run->attr->leads)
			post_send(run, run->out, size, DATA_TAG, 1);
	}
	drain(run);
}

static size_t window_for(size_t size)
{
	return rs_min(WINDOW, rs_max(WINDOW_BYTES / (size ?: 1), 2));
}

static void stream(struct run *run, size_t size, uint64_t count)
{
	size_t window = window_for(size);

	while (count--) {
		for (size_t i = 0; i < window; i++) {
			if (run->attr->leads)
				post_send(run, run->out, size, DATA_TAG, i);
			else
				post_receive(run, run->in, size, DATA_TAG, i);
		}
		drain(run);
		pass(run, false);
	}
}

static void verify(const struct run *run, size_t size)
{
	size_t good = rs_pattern_check(run->in, size, 2 * size + !run->attr->leads);

	if (good < size)
		rs_fail(RS_EXIT_FAILED, "byte %zu of %zu arrived wrong", good, size);
}

/* Both ends go through this together. The other end gets @order from the one that leads. */
static uint64_t carry_out(struct run *run, struct order order)
{
	uint64_t start;

	*run->order = order;
	pass(run, true);
	order = *run->order;
	if (order.kind == PREPARE) {
		rs_pattern_fill(run->out, order.size, 2 * order.size + run->attr->leads);
		memset(run->in, 0, order.size);
	} else if (order.kind == VERIFY) {
		verify(run, order.size);
		/* The stream brings this end the same bytes that the ping-pong has left here. */
		if (!run->attr->leads)
			memset(run->in, 0, order.size);
	}
	if (rs_clock_now() > run->last_told + RS_SECOND) {
		rs_stream_send(run->parent, json_object());
		run->last_told = rs_clock_now();
	}
	pass(run, false);

	start = rs_clock_now();
	if (order.kind == PING_PONG)
		ping_pong(run, order.size, order.count);
	else if (order.kind == STREAM)
		stream(run, order.size, order.count);
	return rs_clock_now() - start;
}

static int compare_times(const void *first, const void *second)
{
	uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;

	return (a > b) - (a < b);
}

/* Returns the nanoseconds of one step, in the median batch. Finding a batch's length warms up. */
static double time_steps(struct run *run, enum kind kind, size_t size)
{
	struct order order = { kind, size, 1 };
	uint64_t times[BATCHES], wanted = run->attr->time / BATCHES;

	carry_out(run, order);
	while (carry_out(run, order) < wanted * 2 / 3)
		order.count *= 2;
	for (size_t i = 0; i < BATCHES; i++)
		times[i] = carry_out(run, order);
	qsort(times, BATCHES, sizeof(*times), compare_times);
	return (double)times[BATCHES >> 1] / (double)order.count;
}

static json_t *measure_size(struct run *run, size_t size)
{
	double latency, rate;

	carry_out(run, (struct order){ PREPARE, size, 0 });
	latency = time_steps(run, PING_PONG, size) / 2;
	carry_out(run, (struct order){ VERIFY, size, 0 });
	rate = (double)(window_for(size) * RS_SECOND) / time_steps(run, STREAM, size);
	carry_out(run, (struct order){ VERIFY, size, 0 });
	return json_pack("{sI sI sf sf}", "size_bytes", (json_int_t)size, "latency_ns",
			 (json_int_t)(latency + 0.5), "messages_per_second", rate,
			 "bytes_per_second", rate * (double)size);
}

/* Each end keeps to a core of its own, unless a launcher has left it only one. */
static void pin(const struct rs_measure_attr *attr)
{
	int skip = !attr->leads;
	cpu_set_t allowed;

	if (!attr->shares_host || sched_getaffinity(0, sizeof(allowed), &allowed))
		return;
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, &allowed) && !skip--) {
			CPU_ZERO(&allowed);
			CPU_SET(cpu, &allowed);
			sched_setaffinity(0, sizeof(allowed), &allowed);
			return;
		}
	}
}

static bool open_run(struct run *run)
{
	struct rs_station_attr attr = run->attr->station;
	size_t largest = 0, room, i;
	const json_t *size;

	json_array_foreach(run->attr->sizes, i, size)
		largest = rs_max(largest, json_integer_value(size));
	room = rs_round_up(largest, ORDER_ROOM);
	attr.memory_size = ORDER_ROOM + 2 * room;
	if (!rs_station_open(&run->station, &attr))
		return false;
	if (largest > run->station.info->ep_attr->max_msg_size)
		rs_fail(RS_EXIT_FAILED, "the provider's largest message has %s",
			rs_human_size(run->station.info->ep_attr->max_msg_size).text);
	run->order = (struct order *)run->station.memory;
	run->out = run->station.memory + ORDER_ROOM;
	run->in = run->out + room;
	return true;
}

static void lead(struct run *run)
{
	const json_t *size;
	size_t i;

	json_array_foreach(run->attr->sizes, i, size)
		rs_stream_send(run->parent, measure_size(run, json_integer_value(size)));
	carry_out(run, (struct order){ .kind = FINISH });
}

static json_t *conclude(const struct run *run)
{
	size_t count;
	struct fi_ripstop_path *paths = rs_station_paths(&run->station, &count);
	char *links = rs_station_links(paths, count, run->peer);
	json_t *message = json_pack("{sb so}", "done", true, "links", rs_json_text(links));

	free(links);
	free(paths);
	return message;
}

static struct rs_station *open_station;

/* Another provider may have files in /dev/shm. Ripstop has none, and would wait for a lost peer. */
static void close_station(void)
{
	if (strcmp(open_station->info->fabric_attr->prov_name, RS_PROVIDER_NAME) != 0)
		rs_station_close(open_station);
}

void rs_measure_work(struct rs_stream *parent, void *attr)
{
	static struct run run;
	json_t *card;

	run = (struct run){ .attr = attr, .parent = parent };
	if (!open_run(&run)) {
		rs_stream_send(parent, json_object());
		return;
	}
	open_station = &run.station;
	atexit(close_station);
	card = rs_station_card(&run.station);
	json_object_set_new(card, "provider",
			    rs_json_text(run.station.info->fabric_attr->prov_name));
	json_object_set_new(card, "domain", rs_json_text(run.station.info->domain_attr->name));
	json_object_set_new(
		card, "libfabric",
		rs_json_format("%u.%u", FI_MAJOR(fi_version()), FI_MINOR(fi_version())));
	rs_stream_send(parent, card);
	card = rs_stream_receive(parent, RS_NEVER);
	if (card) {
		run.peer = rs_station_insert(&run.station, card);
		pin(attr);
		if (run.attr->leads)
			lead(&run);
		while (run.order->kind != FINISH)
			carry_out(&run, (struct order){ 0 });
		rs_stream_send(parent, conclude(&run));
		/* The last message may still need this end's help. */
		while (!rs_stream_await(parent->in, rs_clock_now() + RS_MILLISECOND))
			fi_cq_read(run.station.cq, NULL, 0);
	}
	close_station();
}
