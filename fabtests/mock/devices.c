/* devices.c: tests of the registry's RDMA devices, which are the mock's on real interfaces. */
#include "../unit/unit.h"

#include <errno.h>
#include <poll.h>

#include "device/rdma.h"
#include "device/registry.h"
#include "mock.h"

#define PATIENCE_MS 20000
#define FIRST .name = "m0", .interface = "a0", .address = "10.1.0.1"
#define SECOND .name = "m1", .interface = "a1", .address = "10.2.0.1"
#define add(...) mock_add(&(struct mock_traits){ __VA_ARGS__ })

static struct rs_settings settings;
static struct rs_registry *registry;
static struct rs_rdma *rdma;
static struct rs_rdma_listener listener;
static char events[1024];

static void on_notice(struct rs_rdma_listener *self, const struct rs_rdma_notice *notice)
{
	static const char *const names[] = { "added", "down", "up", "addresses", "object", "gone" };

	append_text(events, "%s:%s ", notice->device->name, names[notice->event]);
	if (notice->event == RS_RDMA_OBJECT)
		assert_ptr_equal(notice->owner, events);
}

static void on_device(void *context, struct rs_device *device, enum rs_device_event event)
{
	if (event == RS_DEVICE_RDMA)
		append_text(events, "%s:%s ", device->name, device->rdma ? "rdma" : "tcp");
}

static bool update(int milliseconds)
{
	struct pollfd waiting = { .fd = rs_registry_fd(registry), .events = POLLIN };

	if (poll(&waiting, 1, milliseconds) != 1)
		return false;
	rs_registry_update(registry, on_device, NULL);
	return true;
}

static void await_events(const char *expected)
{
	events[0] = '\0';
	while (strlen(events) < strlen(expected) && update(PATIENCE_MS))
		continue;
	assert_string_equal(events, expected);
}

static void open_registry(void)
{
	assert_int_equal(rs_registry_open(&settings, &registry), 0);
	rdma = rs_registry_rdma(registry);
	listener.notify = on_notice;
	rs_rdma_subscribe(rdma, &listener);
}

static const struct rs_rdma_address *carried(const char *text)
{
	struct rs_ip ip = ip_of(text);

	return rs_rdma_find_address(rdma, &ip, 0);
}

static void assert_reason(const char *expected)
{
	char reason[RS_RDMA_REASON_SIZE];

	assert_int_equal(rs_rdma_explain(rdma, reason), expected != NULL);
	assert_string_equal(reason, expected ?: "");
}

static int make_interfaces(void **state)
{
	return !mock_make_interfaces("10.1.0.1", "10.2.0.1");
}

static int set_up(void **state)
{
	settings = (struct rs_settings){ .links = 1U << RS_LINK_VERBS };
	return 0;
}

static int tear_down(void **state)
{
	rs_registry_close(registry);
	mock_reset();
	return 0;
}

static void nothing_is_loaded_until_a_device_comes(void **state)
{
	open_registry();
	assert_int_equal(mock_counts().loads, 0);
	assert_reason(NULL);
	add(FIRST);
	await_events("a0:rdma m0:added m0:addresses ");
	assert_reason("");
}

static void devices_with_equal_guids_are_described_apart(void **state)
{
	const struct rs_rdma_device *first, *second;

	add(FIRST);
	add(SECOND, .only_roce_v1 = true, .no_srq = true, .no_windows = true, .max_inline = 101);
	open_registry();
	first = carried("10.1.0.1")->port->device;
	second = carried("10.2.0.1")->port->device;
	assert_true(first->has_srq && first->has_windows && first->inline_size == 256);
	assert_true(!second->has_srq && !second->has_windows && second->inline_size == 96);
	assert_int_equal(first->ports[0].rate, UINT64_C(100000000000));
	assert_int_equal(carried("10.1.0.1")->gid.gid_type, IBV_GID_TYPE_ROCE_V2);
	assert_int_equal(carried("10.2.0.1")->gid.gid_type, IBV_GID_TYPE_ROCE_V1);
}

static void infiniband_gid_stands_for_its_ipoib_address(void **state)
{
	struct rs_pins pins = { 1,
				{ { .has_source = true,
				    .source = subnet_of("fe80::8"),
				    .destination = subnet_of("fe80::99") } } };
	struct rs_subnet source = subnet_of("10.1.0.1"), destination = subnet_of("10.1.0.1/24");

	add(FIRST, .infiniband = true, .guid = 7);
	open_registry();
	assert_null(carried("10.2.0.1"));
	rs_registry_resolve_pins(registry, &pins, &pins);
	assert_memory_equal(&pins.items[0].source, &source, sizeof(source));
	assert_memory_equal(&pins.items[0].destination, &destination, sizeof(destination));
}

static void device_without_rc_is_skipped_with_the_reason(void **state)
{
	add(FIRST, .no_rc = true);
	add(SECOND, .iwarp = true);
	open_registry();
	assert_reason("m0: it has no reliable connections (RC): Operation not supported; "
		      "m1: it speaks iWARP, not RoCE or InfiniBand");
}

static void name_of_a_device_allows_its_addresses_for_good(void **state)
{
	struct mock_device *second = add(SECOND);
	size_t count;

	add(FIRST);
	settings.iface = (struct rs_interface_filter){ 1, { { .name = "m1" } } };
	open_registry();
	assert_null(carried("10.1.0.1"));
	mock_remove(second);
	await_events("a1:tcp m1:gone ");
	assert_string_equal(rs_registry_locals(registry, &count)->device->name, "a1");
	assert_int_equal(count, 1);
}

static void excluded_device_leaves_its_interface_to_tcp(void **state)
{
	struct mock_device *device = add(FIRST);
	size_t count;

	settings.iface = (struct rs_interface_filter){ 1, { { true, .name = "m*" } } };
	open_registry();
	assert_false(rs_registry_locals(registry, &count)->device->rdma);
	assert_int_equal(count, 2);
	assert_true(mock_is_released(device));
	assert_reason(NULL);
}

static void port_is_followed_even_through_a_flap(void **state)
{
	struct mock_device *device = add(FIRST);

	open_registry();
	mock_set_port(device, false);
	await_events("a0:tcp m0:down m0:addresses ");
	assert_reason("m0 port 1: it is down");
	mock_set_port(device, true);
	await_events("a0:rdma m0:up m0:addresses ");
	mock_set_port(device, false);
	mock_set_port(device, true);
	await_events("m0:down m0:up ");
}

static void removed_devices_are_released_and_found_again_with_no_uevent(void **state)
{
	struct mock_device *first = add(FIRST, .unannounced = true);
	struct mock_device *last = add(SECOND, .unannounced = true);
	struct rs_rdma_device *held;

	open_registry();
	held = carried("10.1.0.1")->port->device;
	rs_rdma_device_hold(held);
	mock_remove(first);
	await_events("a0:tcp m0:gone ");
	assert_true(held->gone && !mock_is_released(first));
	rs_rdma_device_release(held);
	assert_true(mock_is_released(first));
	mock_remove(last);
	await_events("a1:tcp m1:gone ");
	assert_true(mock_is_released(last));
	add(FIRST, .unannounced = true);
	await_events("a0:rdma m0:added m0:addresses ");
}

static void failed_device_is_dropped_until_it_recovers(void **state)
{
	struct mock_device *device = add(FIRST);

	open_registry();
	mock_set_broken(device, true);
	await_events("a0:tcp m0:gone ");
	assert_reason("m0: it has reported a fatal error");
	mock_set_broken(device, false);
	await_events("a0:rdma m0:added m0:addresses ");
}

static void event_of_an_object_reaches_its_own_registry(void **state)
{
	struct ibv_async_event event = { .event_type = IBV_EVENT_CQ_ERR };
	struct rs_registry *other;

	add(FIRST);
	open_registry();
	assert_int_equal(rs_registry_open(&settings, &other), 0);
	event.element.cq =
		rs_ibv.create_cq(carried("10.1.0.1")->port->device->context, 1, events, NULL, 0);
	mock_raise(event.element.cq->context, &event);
	rs_registry_update(other, NULL, NULL);
	rs_registry_close(other);
	await_events("m0:object ");
	rs_ibv.destroy_cq(event.element.cq);
}

static void each_call_that_fails_is_explained_and_made_good(void **state)
{
	char reason[RS_RDMA_REASON_SIZE];
	unsigned int successes = 0;

	for (;; successes++) {
		int error;

		add(FIRST);
		mock_fail_after(successes);
		error = rs_registry_open(&settings, &registry);
		if (!mock_stop_failing())
			break;
		if (error) {
			assert_int_equal(error, -FI_ENOMEM);
			mock_reset();
			continue;
		}
		rdma = rs_registry_rdma(registry);
		assert_true(rs_rdma_explain(rdma, reason));
		assert_true(carried("10.1.0.1") || strstr(reason, "Cannot allocate memory"));
		while (!carried("10.1.0.1"))
			assert_true(update(PATIENCE_MS));
		tear_down(state);
	}
	assert_true(successes >= 10);
}

static struct rdma_cm_id *expect(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	assert_int_equal(rs_rdmacm.get_cm_event(channel, &event), 0);
	assert_int_equal(event->event, type);
	id = event->id;
	rs_rdmacm.ack_cm_event(event);
	return id;
}

static void make_ready(struct rdma_cm_id *id, struct ibv_qp *qp)
{
	for (enum ibv_qp_state next = IBV_QPS_INIT; next <= IBV_QPS_RTS; next++) {
		struct ibv_qp_attr attr = { .qp_state = next };
		int mask;

		assert_int_equal(rs_rdmacm.init_qp_attr(id, &attr, &mask), 0);
		assert_int_equal(rs_ibv.modify_qp(qp, &attr, mask), 0);
	}
}

/* The send meets no receive at first. Then a write with a wrong key ends the connection. */
static void exchange(struct ibv_qp *qps[2], struct ibv_cq *cq)
{
	char bytes[] = "abc...";
	struct ibv_mr *mr = rs_ibv.reg_mr(qps[0]->pd, bytes, 6, IBV_ACCESS_LOCAL_WRITE);
	struct ibv_sge from = { (uintptr_t)bytes, 3, mr->lkey },
		       to = { from.addr + 3, 3, mr->lkey };
	struct ibv_send_wr send = { .sg_list = &from, .num_sge = 1, .opcode = IBV_WR_SEND },
			   *unsent;
	struct ibv_recv_wr receive = { .sg_list = &to, .num_sge = 1 }, *unposted;
	struct ibv_wc wc[4];

	assert_int_equal(ibv_post_send(qps[0], &send, &unsent), 0);
	assert_int_equal(mock_counts().not_ready, 1);
	assert_int_equal(ibv_post_recv(qps[1], &receive, &unposted), 0);
	assert_string_equal(bytes, "abcabc");
	send.opcode = IBV_WR_RDMA_WRITE;
	assert_int_equal(ibv_post_send(qps[0], &send, &unsent), 0);
	assert_int_equal(ibv_poll_cq(cq, 4, wc), 2);
	assert_true(wc[0].byte_len == 3 && wc[1].status == IBV_WC_REM_ACCESS_ERR);
	rs_ibv.dereg_mr(mr);
}

static void ids_lead_to_the_domain_on_which_a_connection_works(void **state)
{
	struct ibv_qp_init_attr attr = { .cap = { 2, 2, 1, 1, 0 }, .qp_type = IBV_QPT_RC };
	struct rdma_event_channel *channel;
	struct rs_rdma_device *device;
	union rs_sockaddr address;
	struct rdma_cm_id *ids[3];
	struct ibv_qp *qps[2];

	add(FIRST);
	open_registry();
	channel = rs_rdmacm.create_event_channel();
	rs_rdmacm.create_id(channel, &ids[2], NULL, RDMA_PS_TCP);
	rs_rdmacm.create_id(channel, &ids[0], NULL, RDMA_PS_TCP);
	rs_ip_to_sockaddr(&(struct rs_ip){ 0 }, 7, &address);
	assert_false(rs_rdmacm.bind_addr(ids[2], &address.any) || rs_rdmacm.listen(ids[2], 1));
	assert_null(rs_rdma_port_of(rdma, ids[2]));
	rs_ip_to_sockaddr(&carried("10.1.0.1")->ip, 0, &address);
	rs_rdmacm.bind_addr(ids[0], &address.any);
	address.v4.sin_port = htons(7);
	rs_rdmacm.resolve_addr(ids[0], NULL, &address.any, 1);
	rs_rdmacm.resolve_route(expect(channel, RDMA_CM_EVENT_ADDR_RESOLVED), 1);
	device = rs_rdma_port_of(rdma, expect(channel, RDMA_CM_EVENT_ROUTE_RESOLVED))->device;
	attr.send_cq = attr.recv_cq = rs_ibv.create_cq(device->context, 4, NULL, NULL, 0);
	for (size_t i = 0; i < 2; i++)
		qps[i] = rs_ibv.create_qp(device->pd, &attr);
	rs_rdmacm.connect(ids[0], &(struct rdma_conn_param){ .qp_num = qps[0]->qp_num });
	ids[1] = expect(channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	assert_ptr_equal(rs_rdma_port_of(rdma, ids[1]), device->ports);
	make_ready(ids[1], qps[1]);
	rs_rdmacm.accept(ids[1], &(struct rdma_conn_param){ .qp_num = qps[1]->qp_num });
	make_ready(expect(channel, RDMA_CM_EVENT_CONNECT_RESPONSE), qps[0]);
	rs_rdmacm.establish(ids[0]);
	expect(channel, RDMA_CM_EVENT_ESTABLISHED);
	exchange(qps, attr.send_cq);
	assert_int_equal(rs_ibv.destroy_cq(attr.send_cq), EBUSY);
	for (size_t i = 0; i < 2; i++)
		rs_ibv.destroy_qp(qps[i]);
	for (size_t i = 0; i < 3; i++)
		rs_rdmacm.destroy_id(ids[i]);
	rs_ibv.destroy_cq(attr.send_cq);
	rs_rdmacm.destroy_event_channel(channel);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(nothing_is_loaded_until_a_device_comes),
		fixture_test(devices_with_equal_guids_are_described_apart),
		fixture_test(infiniband_gid_stands_for_its_ipoib_address),
		fixture_test(device_without_rc_is_skipped_with_the_reason),
		fixture_test(name_of_a_device_allows_its_addresses_for_good),
		fixture_test(excluded_device_leaves_its_interface_to_tcp),
		fixture_test(port_is_followed_even_through_a_flap),
		fixture_test(removed_devices_are_released_and_found_again_with_no_uevent),
		fixture_test(failed_device_is_dropped_until_it_recovers),
		fixture_test(event_of_an_object_reaches_its_own_registry),
		fixture_test(ids_lead_to_the_domain_on_which_a_connection_works),
		fixture_test(each_call_that_fails_is_explained_and_made_good),
	};

	return cmocka_run_group_tests(tests, make_interfaces, NULL);
}
