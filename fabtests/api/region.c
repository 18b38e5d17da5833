/* region.c: registration, keys, and the checks that a target makes of each access. */
#include <sys/mman.h>

#include "rig/rig.h"

#define SIZE ((size_t)256)

static int try_register(struct rs_node *node, void *bytes, size_t size, uint64_t key,
			uint64_t flags, struct fid_mr **mr)
{
	int result = fi_mr_reg(node->domain, bytes, size, RS_READ_WRITE, 0, key, flags, mr, NULL);

	if (!result)
		rs_node_own(node, &(*mr)->fid);
	return result;
}

RS_TEST(application_may_choose_any_64_bits_as_a_key)
{
	const uint64_t keys[] = { 0, 1, 1ULL << 32, 1ULL << 63, (1ULL << 63) + 1, UINT64_MAX - 1 };
	uint8_t *bytes = rs_bytes_blank(RS_COUNT(keys) * SIZE);
	RS_PAIR(a, b, .caps = FI_RMA);
	struct fid_mr *mr, *again;

	for (size_t i = 0; i < RS_COUNT(keys); i++) {
		RS_OK(try_register(b, bytes + i * SIZE, SIZE, keys[i], 0, &mr));
		assert_int_equal(fi_mr_key(mr), keys[i]);
		RS_RETURNS(-FI_ENOKEY, try_register(b, bytes, SIZE, keys[i], 0, &again));
	}
	for (size_t i = 0; i < RS_COUNT(keys); i++)
		rs_expect_access(a, (struct rs_remote){ keys[i], 0 }, bytes + i * SIZE, SIZE);

	/* The application's key is its own to use again. */
	RS_OK(rs_node_release(b, &mr->fid));
	RS_OK(try_register(b, bytes, SIZE, UINT64_MAX - 1, 0, &mr));
	rs_expect_access(a, (struct rs_remote){ UINT64_MAX - 1, 0 }, bytes, SIZE);
}

RS_TEST(each_mode_addresses_a_region_its_own_way)
{
	const int modes[] = { 0, FI_MR_VIRT_ADDR, FI_MR_PROV_KEY, FI_MR_VIRT_ADDR | FI_MR_PROV_KEY,
			      FI_MR_BASIC };

	for (size_t i = 0; i < RS_COUNT(modes); i++) {
		rs_test_note("with mr_mode %#x", modes[i]);
		RS_PAIR(a, b, .caps = FI_RMA, .mr_mode = modes[i]);
		bool by_address = modes[i] & (FI_MR_VIRT_ADDR | FI_MR_BASIC);
		uint8_t *bytes = rs_bytes_blank(SIZE);
		struct rs_remote right, wrong;
		struct fid_mr *mr;

		RS_OK(try_register(b, bytes, SIZE, 5, 0, &mr));
		assert_int_equal(fi_mr_key(mr) != 5, !!(modes[i] & (FI_MR_PROV_KEY | FI_MR_BASIC)));
		right = (struct rs_remote){ fi_mr_key(mr), by_address ? (uintptr_t)bytes + 9 : 9 };
		wrong = (struct rs_remote){ fi_mr_key(mr), by_address ? 9 : (uintptr_t)bytes + 9 };
		rs_expect_refusal(a, wrong, 8, FI_RIPSTOP_CAUSE_OUT_OF_RANGE);
		rs_expect_access(a, right, bytes + 9, SIZE - 9);
		rs_bytes_expect_blank(bytes, 9);
	}
}

RS_TEST_BULK(region_of_several_iovecs_is_one_range)
{
	RS_PAIR(a, b, .caps = FI_RMA);
	size_t count = b->info->domain_attr->mr_iov_limit;
	struct iovec *pieces = rs_bytes_blank((count + 1) * sizeof(*pieces));
	struct fi_mr_attr attr = { .mr_iov = pieces, .iov_count = count, .access = RS_READ_WRITE };
	struct fid_mr *mr;

	RS_REQUIRE(count > 1);
	RS_EACH_SIZE(size) {
		struct rs_remote inside = { size, 3 };
		uint8_t *written = rs_bytes_random(size), *read = rs_bytes_blank(size), *memory;

		rs_bytes_scatter(pieces, count, size + 6);
		attr.requested_key = size;
		if (size == RS_SMALL)
			RS_OK(fi_mr_regv(b->domain, pieces, count, RS_READ_WRITE, 0, size, 0, &mr,
					 NULL));
		else
			RS_OK(fi_mr_regattr(b->domain, &attr, 0, &mr));
		rs_node_own(b, &mr->fid);
		rs_write(a, written, size, inside, 0);
		rs_expect_done(a, written);
		rs_expect_refusal(a, inside, size + 4, FI_RIPSTOP_CAUSE_OUT_OF_RANGE);
		memory = rs_bytes_gather(pieces, count);
		rs_bytes_expect_blank(memory, 3);
		rs_bytes_expect(memory + 3, written, size);
		rs_bytes_expect_blank(memory + 3 + size, 3);
		rs_read(a, read, size, inside, 0);
		rs_expect_done(a, read);
		rs_bytes_expect(read, written, size);
	}
	rs_bytes_scatter(pieces, count + 1, SIZE);
	RS_RETURNS(-FI_EINVAL,
		   fi_mr_regv(b->domain, pieces, count + 1, RS_READ_WRITE, 0, 1, 0, &mr, NULL));
}

RS_TEST(whole_address_space_can_be_registered)
{
	RS_PAIR(a, b, .caps = FI_RMA);
	struct rs_region all = rs_region_open(b, NULL, UINTPTR_MAX, RS_READ_WRITE);
	uint8_t *heap = rs_bytes_blank(RS_LARGE), stack[64];

	rs_expect_access(a, rs_region_at(&all, (uintptr_t)heap), heap, RS_LARGE);
	rs_expect_access(a, rs_region_at(&all, (uintptr_t)stack), stack, sizeof(stack));
	rs_expect_refusal(a, rs_region_at(&all, UINT64_MAX - 3), 8, FI_RIPSTOP_CAUSE_OUT_OF_RANGE);
}

RS_TEST(many_regions_keep_to_their_own_keys)
{
	size_t count = rs_test_scale(20000, 500000);
	uint64_t *words = rs_bytes_blank(count * sizeof(*words));
	struct fid_mr **regions = rs_bytes_blank(count * sizeof(struct fid_mr *));
	RS_PAIR(a, b, .caps = FI_RMA);

	/* Keys that differ only in their high bits, as a poor hash would not notice. */
	for (uint64_t i = 0; i < count; i++)
		RS_OK(fi_mr_reg(b->domain, &words[i], 8, RS_READ_WRITE, 0, i << 40, 0, &regions[i],
				NULL));
	for (size_t i = 0; i < count; i += 2)
		RS_OK(fi_close(&regions[i]->fid));
	for (uint64_t i = 0; i < count; i += 101) {
		if (i % 2)
			rs_expect_access(a, (struct rs_remote){ i << 40, 0 }, &words[i], 8);
		else
			rs_expect_refusal(a, (struct rs_remote){ i << 40, 0 }, 8,
					  FI_RIPSTOP_CAUSE_BAD_KEY);
	}
	for (size_t i = 1; i < count; i += 2)
		RS_OK(fi_close(&regions[i]->fid));
}

RS_TEST_BULK(access_out_of_range_changes_nothing_and_the_endpoint_goes_on)
{
	RS_PAIR(a, b, .caps = FI_RMA);

	RS_EACH_SIZE(size) {
		struct rs_region region = rs_region_open_blank(b, size);
		/* The last three wrap around to the start of the region. */
		const uint64_t cases[][2] = {
			{ 0, size + 1 },   { 1, size },	      { size, 1 },
			{ size + 1, 1 },   { 1ULL << 32, 1 }, { 1ULL << 63, size },
			{ UINT64_MAX, 2 }, { -8, size },      { -size, size },
		};

		for (size_t i = 0; i < RS_COUNT(cases); i++) {
			rs_test_note("in case %zu of %zu bytes", i, size);
			rs_expect_refusal(a, rs_region_at(&region, cases[i][0]), cases[i][1],
					  FI_RIPSTOP_CAUSE_OUT_OF_RANGE);
		}
		rs_bytes_expect_blank(region.bytes, size);
		rs_expect_access(a, rs_region_at(&region, size - 1), region.bytes + size - 1, 1);
		rs_exchange(a, b, size);
	}
}

RS_TEST(key_opens_nothing_in_another_domain_or_after_its_close)
{
	RS_PAIR(a, b, .caps = FI_RMA);

	RS_EACH_SIZE(size) {
		struct rs_region own = rs_region_open_blank(a, size);
		struct rs_region region = rs_region_open_blank(b, size);

		rs_expect_refusal(a, own.start, size, FI_RIPSTOP_CAUSE_BAD_KEY);
		rs_expect_refusal(a, (struct rs_remote){ region.start.key ^ 1ULL << 63, 0 }, size,
				  FI_RIPSTOP_CAUSE_BAD_KEY);
		RS_OK(rs_node_release(b, &region.mr->fid));
		rs_expect_refusal(a, region.start, size, FI_RIPSTOP_CAUSE_BAD_KEY);
		rs_bytes_expect_blank(own.bytes, size);
		rs_bytes_expect_blank(region.bytes, size);
	}
	rs_expect_quiet(b);
}

RS_TEST(each_direction_needs_its_right)
{
	const uint64_t rights[] = { FI_SEND | FI_RECV | FI_READ | FI_WRITE, FI_REMOTE_READ,
				    FI_REMOTE_WRITE };
	RS_PAIR(a, b, .caps = FI_RMA);

	for (size_t i = 0; i < 2 * RS_COUNT(rights); i++) {
		size_t size = i % 2 ? RS_LARGE : RS_SMALL;
		uint64_t right = rights[i / 2];
		void *first = rs_bytes_random(size), *written = rs_bytes_random(size);
		struct rs_region region =
			rs_region_open(b, rs_bytes_copy(first, size), size, right);
		void *read = rs_bytes_blank(size);

		rs_read(a, read, size, region.start, 0);
		rs_expect_error(a, read, right == FI_REMOTE_READ ? 0 : FI_RIPSTOP_CAUSE_NO_RIGHT);
		rs_bytes_expect(read, right == FI_REMOTE_READ ? first : rs_bytes_blank(size), size);
		rs_write(a, written, size, region.start, 0);
		rs_expect_error(a, written,
				right == FI_REMOTE_WRITE ? 0 : FI_RIPSTOP_CAUSE_NO_RIGHT);
		rs_bytes_expect(region.bytes, right == FI_REMOTE_WRITE ? written : first, size);
	}
}

RS_TEST(one_bad_iovec_refuses_the_whole_write)
{
	RS_PAIR(a, b, .caps = FI_RMA);

	RS_EACH_SIZE(size) {
		struct rs_region region = rs_region_open_blank(b, size);
		struct iovec local = { rs_bytes_random(size), size };
		struct fi_rma_iov remote[] = { { 0, size - 8, region.start.key },
					       { size - 7, 8, region.start.key } };
		struct fi_msg_rma message = { &local, NULL, 1, a->peer, remote, 2, &local, 77 };

		RS_POST(fi_writemsg(a->ep, &message, FI_REMOTE_CQ_DATA));
		rs_expect_error(a, &local, FI_RIPSTOP_CAUSE_OUT_OF_RANGE);
		rs_expect_quiet(b);
		rs_bytes_expect_blank(region.bytes, size);
	}
}

RS_TEST(refusal_is_reported_though_no_completion_was_asked)
{
	RS_PAIR(a, b, .caps = FI_RMA, .selective = true);
	char *bytes = "x";

	RS_POST(fi_inject_write(a->ep, bytes, 1, a->peer, 0, 404));
	rs_expect_error(a, NULL, FI_RIPSTOP_CAUSE_BAD_KEY);
	rs_write(a, bytes, 1, (struct rs_remote){ 404, 0 }, 0);
	assert_int_equal(rs_expect_error(a, bytes, FI_RIPSTOP_CAUSE_BAD_KEY).entry.flags,
			 FI_RMA | FI_WRITE);
}

RS_TEST(access_of_no_bytes_needs_no_key)
{
	const struct rs_remote nowhere = { 404, UINT64_MAX };
	RS_PAIR(a, b, .caps = FI_RMA);

	rs_write(a, NULL, 0, nowhere, 0);
	rs_expect_done(a, NULL);
	rs_read(a, NULL, 0, nowhere, 0);
	rs_expect_done(a, NULL);
	RS_POST(fi_inject_writedata(a->ep, NULL, 0, 77, a->peer, nowhere.address, nowhere.key));
	assert_int_equal(rs_expect_done(b, NULL).entry.data, 77);
}

RS_TEST(region_bound_to_an_endpoint_is_closed_to_its_neighbour)
{
	RS_PAIR(a, b, .caps = FI_RMA);
	struct rs_node *neighbour = RS_NODE(.caps = FI_RMA, .beside = b);
	struct rs_region open = rs_region_open_blank(b, SIZE),
			 bound = rs_region_open_blank(b, SIZE);

	RS_OK(fi_mr_bind(bound.mr, &b->ep->fid, 0));
	RS_OK(fi_mr_enable(bound.mr));
	rs_expect_access(a, bound.start, bound.bytes, SIZE);
	rs_node_insert(a, neighbour);
	rs_expect_access(a, open.start, open.bytes, SIZE);
	rs_expect_refusal(a, bound.start, SIZE, FI_RIPSTOP_CAUSE_WRONG_ENDPOINT);
}

RS_TEST(region_of_a_closed_endpoint_is_open_to_none_until_it_is_bound_again)
{
	RS_PAIR(a, b, .caps = FI_RMA);
	struct rs_region region = rs_region_open_blank(b, SIZE), window;

	RS_OK(fi_mr_bind(region.mr, &b->ep->fid, 0));
	window = rs_region_open_window(b, &region, 0, SIZE, RS_READ_WRITE);
	/* The allocator is apt to put one of these where the first one was. */
	for (int round = 0; round < 4; round++) {
		RS_OK(rs_node_release(b, &b->ep->fid));
		rs_node_add_endpoint(b, b->info);
		RS_OK(fi_enable(b->ep));
		rs_node_insert(a, b);
		rs_expect_refusal(a, region.start, SIZE, FI_RIPSTOP_CAUSE_WRONG_ENDPOINT);
		rs_expect_refusal(a, window.start, SIZE, FI_RIPSTOP_CAUSE_WRONG_ENDPOINT);
	}
	RS_RETURNS(-FI_EBUSY, fi_mr_bind(region.mr, &b->ep->fid, 0));
	RS_OK(rs_node_release(b, &window.mr->fid));
	RS_OK(fi_mr_bind(region.mr, &b->ep->fid, 0));
	rs_expect_access(a, region.start, region.bytes, SIZE);
}

static void expect_auth_keys_of_regions_heeded(bool unversioned)
{
	RS_PAIR(a, b, .caps = FI_RMA, .auth_key = "ours", .unversioned = unversioned);
	struct iovec iov = { rs_bytes_blank(SIZE), SIZE };
	struct fi_mr_attr attr = { &iov, 1, RS_READ_WRITE, .auth_key_size = 4 };
	struct fid_mr *mr;

	for (attr.requested_key = 0; attr.requested_key < 2; attr.requested_key++) {
		attr.auth_key = (uint8_t *)(attr.requested_key ? "ours" : "else");
		RS_OK(fi_mr_regattr(b->domain, &attr, 0, &mr));
		rs_node_own(b, &mr->fid);
	}
	rs_expect_refusal(a, (struct rs_remote){ 0, 0 }, SIZE, FI_RIPSTOP_CAUSE_WRONG_ENDPOINT);
	rs_bytes_expect_blank(iov.iov_base, SIZE);
	rs_expect_access(a, (struct rs_remote){ 1, 0 }, iov.iov_base, SIZE);
}

RS_TEST(region_with_an_auth_key_is_open_only_to_peers_that_hold_it)
{
	expect_auth_keys_of_regions_heeded(false);
}

RS_TEST_ONCE(auth_key_of_a_region_counts_in_a_program_that_names_no_version)
{
	expect_auth_keys_of_regions_heeded(true);
}

RS_TEST(provider_keys_look_random_and_a_stale_one_stays_shut)
{
	enum {
		COUNT = 512
	};
	RS_PAIR(a, b, .caps = FI_RMA, .mr_mode = FI_MR_PROV_KEY);
	uint8_t *bytes = rs_bytes_blank(SIZE);
	uint64_t keys[COUNT], flips = 0;

	for (size_t i = 0; i < COUNT; i++) {
		struct rs_region region = rs_region_open(b, bytes, SIZE, RS_READ_WRITE);

		keys[i] = region.start.key;
		for (size_t earlier = 0; earlier < i; earlier++)
			assert_int_not_equal(keys[i], keys[earlier]);
		if (i % 32 == 1)
			rs_expect_refusal(a, (struct rs_remote){ keys[i - 1], 0 }, SIZE,
					  FI_RIPSTOP_CAUSE_BAD_KEY);
		flips += i ? __builtin_popcountll(keys[i] ^ keys[i - 1]) : 0;
		RS_OK(rs_node_release(b, &region.mr->fid));
	}
	rs_bytes_expect_blank(bytes, SIZE);
	/* Random keys differ in 32 bits, give or take 0.2 over so many. A counter's differ in 2. */
	assert_in_range(flips / (COUNT - 1), 24, 40);
	assert_int_not_equal(rs_region_open_blank(a, SIZE).start.key, keys[0]);
}

RS_TEST(raw_key_can_be_mapped_and_used)
{
	RS_PAIR(a, b, .caps = FI_RMA);
	struct rs_region region = rs_region_open_blank(b, SIZE);
	struct rs_remote remote;
	uint8_t raw[64];
	size_t size = 1;

	RS_RETURNS(-FI_ETOOSMALL, fi_mr_raw_attr(region.mr, &remote.address, raw, &size, 0));
	assert_int_equal(size, 8);
	RS_OK(fi_mr_raw_attr(region.mr, &remote.address, raw, &size, 0));
	RS_OK(fi_mr_map_raw(a->domain, remote.address, raw, size, &remote.key, 0));
	rs_expect_access(a, remote, region.bytes, SIZE);
	RS_OK(fi_mr_unmap_key(a->domain, remote.key));
}

RS_TEST_ONCE(memory_that_cannot_be_made_durable_is_refused)
{
	struct rs_node *node = RS_NODE(.caps = FI_RMA | FI_RMA_PMEM);
	int file = memfd_create("rig-volatile", 0);
	const int kinds[] = { MAP_PRIVATE | MAP_ANONYMOUS, MAP_SHARED | MAP_ANONYMOUS, MAP_SHARED };
	struct fid_mr *mr;

	RS_OK(ftruncate(file, SIZE));
	for (size_t i = 0; i < RS_COUNT(kinds); i++) {
		void *bytes = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, kinds[i], file, 0);

		RS_REQUIRE(bytes != MAP_FAILED);
		RS_RETURNS(-FI_EOPNOTSUPP, try_register(node, bytes, SIZE, i, FI_RMA_PMEM, &mr));
		RS_OK(try_register(node, bytes, SIZE, i, 0, &mr));
	}
	close(file);
}
