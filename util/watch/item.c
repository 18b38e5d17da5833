/* item.c: naming a pending item's kind, peer, tag and communicator. */
#include "watch/item.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "text.h"

static void name_mpi_tag(struct rs_item *item, const json_t *mpi)
{
	uint64_t communicator = rs_json_get_number(mpi, "communicator");

	item->collective = json_object_get(mpi, "collective");
	item->any_tag = !item->collective && !json_object_get(mpi, "tag");
	if (item->collective || item->any_tag)
		snprintf(item->tag, sizeof(item->tag), "%s",
			 item->any_tag ? "any" : rs_json_get_text(mpi, "collective"));
	else
		snprintf(item->tag, sizeof(item->tag), "%" PRIu64, rs_json_get_number(mpi, "tag"));
	if (communicator <= 1)
		item->communicator =
			communicator ? (struct rs_human){ "self" } : (struct rs_human){ "world" };
	else
		snprintf(item->communicator.text, sizeof(item->communicator.text), "#%" PRIu64,
			 communicator);
}

static void name_raw_tag(struct rs_item *item)
{
	uint64_t tag = strtoull(rs_json_get_text(item->json, "tag"), NULL, 16);
	uint64_t ignore = strtoull(rs_json_get_text(item->json, "ignore"), NULL, 16);

	item->any_tag = ignore == UINT64_MAX;
	if (!json_object_get(item->json, "tag") || item->any_tag)
		snprintf(item->tag, sizeof(item->tag), "%s", item->any_tag ? "any" : "none");
	else if (ignore)
		snprintf(item->tag, sizeof(item->tag), "0x%" PRIx64 " ignoring 0x%" PRIx64, tag,
			 ignore);
	else
		snprintf(item->tag, sizeof(item->tag), "0x%" PRIx64, tag);
}

static void name_kind(struct rs_item *item, bool receipt)
{
	const json_t *json = item->json;

	item->awaits_match = rs_json_is(json, "stage", "offered");
	if (rs_json_is(json, "kind", "receive") && receipt) {
		item->role = RS_ITEM_SEND;
		item->awaits_match = true;
		item->what = "synchronous send to";
	} else if (rs_items_have("receive probe", ' ', rs_json_get_text(json, "kind"))) {
		item->role = RS_ITEM_RECEIVE;
		item->what = rs_json_is(json, "kind", "probe") ? "probe for" : "receive from";
	} else if (rs_json_is(json, "kind", "message")) {
		item->role = RS_ITEM_MESSAGE;
		item->what = rs_json_is(json, "stage", "claimed") ? "claimed message from"
								  : "unexpected message from";
	} else if (rs_json_is(json, "kind", "send")) {
		item->role = RS_ITEM_SEND;
		item->what = item->awaits_match			   ? "unreceived send to"
			     : rs_json_is(json, "stage", "queued") ? "queued send to"
								   : "send under way to";
	} else {
		item->role = RS_ITEM_ACCESS;
		item->what = rs_json_is(json, "kind", "read")	 ? "read from"
			     : rs_json_is(json, "kind", "write") ? "write to"
								 : "atomic at";
	}
}

static void describe(struct rs_item *item, const json_t *json)
{
	const json_t *mpi = json_object_get(json, "mpi");

	*item = (struct rs_item){
		.json = json,
		.any_source = rs_json_get_flag(json, "any_source"),
		.age = rs_json_get_number(json, "age_ms") * RS_MILLISECOND,
		.peer_id = rs_json_get_text(json, "peer"),
		.peer = rs_words_name_peer(json, "peer_rank", "peer"),
	};
	if (item->any_source)
		item->peer = (struct rs_human){ "any source" };
	name_kind(item, rs_json_get_flag(mpi, "receipt"));
	if (mpi)
		name_mpi_tag(item, mpi);
	else if (item->role != RS_ITEM_ACCESS)
		name_raw_tag(item);
}

struct rs_item *rs_item_list(const json_t *process, size_t *count)
{
	struct rs_item *items;
	size_t room = 1;

	rs_json_each(endpoint, process, "endpoints")
		room += json_array_size(json_object_get(endpoint, "pending"));
	items = rs_allocate(room, sizeof(*items));
	*count = 0;
	rs_json_each(endpoint, process, "endpoints") {
		rs_json_each(json, endpoint, "pending") {
			if (!json_object_get(process, "mpi") || json_object_get(json, "tag") ||
			    !rs_json_is(json, "kind", "receive"))
				describe(&items[(*count)++], json);
		}
	}
	return items;
}
