/* rogue_frames.c: frames that are nearly right. It looks into the channel for what a peer knows. */
#include "channel/lane.h"
#include "channel/transfer.h"
#include "mem/arithmetic.h"
#include "rogue.h"

static struct {
	char bytes[RS_FRAME_LIMIT];
	size_t length;
} frame;

static void put(const void *bytes, size_t length)
{
	memcpy(frame.bytes + frame.length, bytes, length);
	frame.length += length;
}

static void put_word(uint64_t word)
{
	put(&word, sizeof(word));
}

static void put_payload(uint64_t length)
{
	length = rs_min(length, sizeof(frame.bytes) - frame.length);
	memset(frame.bytes + frame.length, fuzz_byte(), length);
	frame.length += length;
}

static struct rs_channel *channel_of(const struct puppet_path *path)
{
	return ((struct rs_lane *)path->path.owner)->channel;
}

/* One that is under way, or else one that is all zero. */
static const struct rs_transfer *choose_transfer(struct rs_channel *channel)
{
	static const struct rs_transfer none;
	const struct rs_transfer *chosen = &none;
	int steps = fuzz_byte() % 8;

	rs_list_for_each(transfer, &channel->transfers, struct rs_transfer, node)
		if (steps-- >= 0)
			chosen = transfer;
	return chosen;
}

static void put_offer(uint64_t length)
{
	struct rs_wire_offer offer = { .id = fuzz_near(7), .length = length };
	uint8_t choice = fuzz_byte();

	offer.exposure.words[0] = choice % 2;
	/* None, a half, all, or more than there is. */
	offer.pushed = length * (choice / 64) / 2;
	put(&offer, sizeof(offer));
}

static void put_message(struct rs_wire_head *head)
{
	uint8_t flags = head->flags, choice = fuzz_byte();

	put_word(choice % 4);
	put_word(fuzz_near(NODE_WINDOW));
	if (flags & RS_WIRE_OFFER) {
		put_offer(fuzz_number());
		return;
	}
	if (flags & RS_WIRE_ANSWER)
		put_word(fuzz_near(7));
	if (choice / 32 == 5)
		head->detail = fuzz_number(); /* a trail */
	else
		put_payload(fuzz_number());
}

/* Returns its length. */
static uint64_t put_range(size_t unit)
{
	struct rs_wire_range range = { .key = fuzz_byte() % (NODE_REGIONS + 1) };

	range.length = fuzz_number() * unit;
	range.address =
		fuzz_byte() % 2 ? fuzz_near(NODE_REGION_SIZE - range.length) : fuzz_number() * unit;
	put(&range, sizeof(range));
	return range.length;
}

static void put_access(const struct rs_wire_head *head)
{
	struct rs_wire_access access = { .id = 7, .range_count = fuzz_near(1) };
	size_t unit = 1, operands = head->type == RS_FRAME_WRITE;
	uint64_t length = 0;

	if (head->type == RS_FRAME_ATOMIC) {
		access.atomic_kind = fuzz_near(fuzz_byte() % 3);
		access.datatype = fuzz_near(fuzz_byte() % 16);
		access.operation = fuzz_near(fuzz_byte() % 20);
		unit = rs_atomic_size(access.datatype);
		operands = (access.operation != FI_ATOMIC_READ) +
			   (access.atomic_kind == RS_ATOMIC_COMPARE);
	}
	put(&access.id, sizeof(access) - sizeof(*head));
	for (size_t i = 0; i < rs_min(access.range_count, RS_REMOTE_IOV_LIMIT + 1); i++)
		length += put_range(unit);
	if (head->type == RS_FRAME_WRITE && (head->flags & RS_WIRE_OFFER))
		put_offer(fuzz_near(length));
	else
		put_payload(fuzz_near(operands * length));
}

static void put_about_transfer(uint8_t type, const struct rs_transfer *transfer)
{
	put_word(fuzz_near(transfer->id));
	if (type == RS_FRAME_READ_OFFER) {
		put_offer(fuzz_near(transfer->length));
	} else if (type == RS_FRAME_PULL) {
		put_word(fuzz_near(7));
		put_word(fuzz_near(transfer->length));
	} else {
		put_payload(fuzz_near(transfer->role == RS_TRANSFER_ASKING ? transfer->length : 0));
	}
}

static void put_body(struct rs_wire_head *head, struct rs_lane *lane)
{
	struct rs_wire_contact contacts[RS_CONTACT_LIMIT];
	struct rs_channel *channel = lane->channel;

	switch (head->type) {
	case RS_FRAME_MESSAGE:
	case RS_FRAME_TAGGED:
		put_message(head);
		break;
	case RS_FRAME_WRITE:
	case RS_FRAME_READ:
	case RS_FRAME_ATOMIC:
		put_access(head);
		break;
	case RS_FRAME_READ_OFFER:
	case RS_FRAME_ANSWER:
	case RS_FRAME_PULL:
		put_about_transfer(head->type, choose_transfer(channel));
		break;
	case RS_FRAME_GRANT:
		put_word(fuzz_number());
		put_word(fuzz_number());
		break;
	case RS_FRAME_FENCE:
		put_word(fuzz_near(lane->epoch));
		break;
	case RS_FRAME_CONTACTS:
		head->detail = rogue_contacts(contacts, true);
		put(contacts, head->detail * sizeof(contacts[0]));
		break;
	case RS_FRAME_PULSE:
		head->detail = lane->pieces_sent;
		break;
	case RS_FRAME_RETIRE:
		head->detail = channel->sent;
		break;
	default:
		put_payload(fuzz_number());
	}
}

static void put_raw_bytes(void)
{
	size_t length;
	void *bytes = fuzz_block(512, &length);

	put(bytes, length);
	free(bytes);
}

void rogue_send_frame(struct puppet_path *path)
{
	struct rs_channel *channel = channel_of(path);
	uint8_t choice = fuzz_byte();
	struct rs_wire_head head = { .type = choice % 2 ? RS_FRAME_PULSE + choice / 2 % 12
							: RS_FRAME_MESSAGE + choice / 2 % 8 };
	size_t start;

	frame.length = 0;
	if (!path->path.ops->lossless) {
		struct rs_wire_envelope envelope = { .sequence = fuzz_near(channel->received) };

		envelope.acknowledged = fuzz_near(channel->sent);
		put(&envelope, sizeof(envelope));
	}
	start = frame.length;
	if (choice >= 240) {
		put_raw_bytes();
	} else {
		head.flags = fuzz_byte();
		head.context = fuzz_near(0);
		frame.length += sizeof(head);
		put_body(&head, path->path.owner);
		head.detail = fuzz_near(head.detail);
		memcpy(frame.bytes + start, &head, sizeof(head));
	}
	puppet_deliver(path, frame.bytes, rs_min(frame.length, fuzz_near(frame.length)));
}

void rogue_send_piece(struct puppet_path *path)
{
	const struct rs_transfer *transfer = choose_transfer(channel_of(path));
	struct rs_piece piece = { .sink = fuzz_near(transfer->id) };

	piece.offset = fuzz_near(transfer->moved);
	piece.length = fuzz_near(transfer->length - transfer->moved);
	puppet_start_piece(path, &piece);
}
