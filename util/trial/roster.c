/* roster.c: each process tells the others of its host. */
#include "config.h"

#include "trial/roster.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "command.h"
#include "host.h"
#include "screen.h"
#include "text.h"
#include "trial/worker.h"

struct choices {
	struct rs_settings_listener listener;
	json_t *values;
};

static json_t *describe_place(void)
{
	FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
	struct stat network = { 0 };
	char boot[40] = "";

	if (file) {
		if (!fgets(boot, sizeof(boot), file))
			boot[0] = '\0';
		fclose(file);
	}
	stat("/proc/self/ns/net", &network);
	return rs_json_format("%s %.36s %ju", rs_host_name(), boot, (uintmax_t)network.st_ino);
}

bool rs_roster_is_first_on_host(struct rs_meeting *meeting)
{
	json_t *places = rs_meeting_share(meeting, describe_place());
	bool first = true;

	for (unsigned int rank = 0; rank < meeting->rank; rank++)
		first &= !json_equal(json_array_get(places, rank),
				     json_array_get(places, meeting->rank));
	json_decref(places);
	return first;
}

static void ignore_problem(struct rs_settings_listener *listener, bool fatal, const char *text)
{
}

static void note_choice(struct rs_settings_listener *listener,
			const struct rs_setting_choice *choice)
{
	if (choice->source != RS_FROM_DEFAULT)
		json_object_set_new(rs_container_of(listener, struct choices, listener)->values,
				    choice->name, rs_json_text(choice->value));
}

static void add_ends(json_t *ends, const json_t *interface)
{
	const char *kind = rs_json_get_text(interface, "kind");

	rs_json_each(address, interface, "addresses") {
		if (!rs_json_get_flag(address, "allowed") || !strcmp(kind, "loopback"))
			continue;
		/* The kind of an interface that is set down is not known. */
		json_array_append_new(ends,
				      json_pack("{sO sO sO sO sO sO sb sb}", "interface",
						json_object_get(interface, "name"), "state",
						json_object_get(interface, "state"), "mtu",
						json_object_get(interface, "mtu"), "speed",
						json_object_get(interface, "bits_per_second"),
						"address", json_object_get(address, "address"),
						"prefix", json_object_get(address, "prefix"),
						"physical", !*kind || !strcmp(kind, "physical"),
						"rdma", *rs_json_get_text(address, "rdma_port")));
	}
}

static json_t *write_subnet(const struct rs_subnet *subnet)
{
	char text[RS_IP_TEXT_SIZE];

	return rs_json_format("%s/%u", rs_ip_format(&subnet->ip, text), rs_host_prefix(subnet));
}

static json_t *write_card(void)
{
	struct choices choices = { { .problem = ignore_problem, .chosen = note_choice },
				   json_object() };
	json_t *host, *ends = json_array(), *pins = json_array();
	struct rs_settings settings;
	struct rs_pins resolved;

	rs_settings_explain(&settings, &choices.listener);
	host = rs_host_describe(&settings, &resolved);
	rs_json_each(interface, host, "interfaces")
		add_ends(ends, interface);
	json_decref(host);
	for (const struct rs_pin *pin = resolved.items; pin < resolved.items + resolved.count;
	     pin++)
		json_array_append_new(pins,
				      json_pack("{so* so}", "from",
						pin->has_source ? write_subnet(&pin->source) : NULL,
						"to", write_subnet(&pin->destination)));
	return json_pack("{so ss so so si so so}", "name", rs_json_text(rs_host_name()), "version",
			 PACKAGE_VERSION, "place", describe_place(), "settings", choices.values,
			 "links", settings.links, "ends", ends, "pins", pins);
}

static void send_card(struct rs_stream *parent, void *context)
{
	rs_stream_send(parent, write_card());
}

/* librdmacm keeps each device open that it has seen, and later workers could not use those. */
static json_t *fetch_card(void)
{
	json_t *card = rs_worker_fetch(send_card, NULL);

	if (json_object_get(card, "error"))
		rs_fail(RS_EXIT_FAILED, "%s", rs_json_get_text(card, "error"));
	return card;
}

static bool read_end(struct rs_end *end, const json_t *item)
{
	char *subnet = rs_text_format("%s/%u", rs_json_get_text(item, "address"),
				      (unsigned int)rs_json_get_number(item, "prefix"));
	bool good;

	*end = (struct rs_end){
		.interface = rs_json_get_text(item, "interface"),
		.address = rs_json_get_text(item, "address"),
		.state = rs_json_get_text(item, "state"),
		.mtu = rs_json_get_number(item, "mtu"),
		.speed = rs_json_get_number(item, "speed"),
		.physical = rs_json_get_flag(item, "physical"),
		.rdma = rs_json_get_flag(item, "rdma"),
	};
	end->up = !strcmp(end->state, RS_STATE_UP);
	good = rs_subnet_parse(subnet, &end->subnet);
	free(subnet);
	return good;
}

static bool is_better(const struct rs_end *end, const struct rs_end *other)
{
	if (end->up != other->up)
		return end->up;
	if (end->physical != other->physical)
		return end->physical;
	if (end->speed != other->speed)
		return end->speed > other->speed;
	return rs_ip_is_v4(&end->subnet.ip) && !rs_ip_is_v4(&other->subnet.ip);
}

static void read_ends(struct rs_member *member, const json_t *ends)
{
	const json_t *item;
	size_t i;

	member->ends = rs_allocate(json_array_size(ends), sizeof(*member->ends));
	json_array_foreach(ends, i, item) {
		size_t place = member->end_count;
		struct rs_end end;

		if (!read_end(&end, item))
			continue;
		for (; place && is_better(&end, &member->ends[place - 1]); place--)
			member->ends[place] = member->ends[place - 1];
		member->ends[place] = end;
		member->end_count++;
	}
}

static void read_card(struct rs_member *member, unsigned int rank, const json_t *card)
{
	const json_t *pins = json_object_get(card, "pins");

	*member = (struct rs_member){
		.rank = rank,
		.name = rs_json_get_text(card, "name"),
		.version = rs_json_get_text(card, "version"),
		.place = rs_json_get_text(card, "place"),
		.settings = json_object_get(card, "settings"),
		.links = rs_json_get_number(card, "links"),
	};
	read_ends(member, json_object_get(card, "ends"));
	for (size_t i = 0; i < rs_min(json_array_size(pins), RS_PIN_LIMIT); i++) {
		struct rs_pin *pin = &member->pins.items[member->pins.count];
		const json_t *item = json_array_get(pins, i);

		pin->has_source = rs_subnet_parse(rs_json_get_text(item, "from"), &pin->source);
		member->pins.count +=
			rs_subnet_parse(rs_json_get_text(item, "to"), &pin->destination);
	}
}

void rs_roster_open(struct rs_roster *roster, struct rs_meeting *meeting, bool join)
{
	const json_t *card;
	size_t rank;

	*roster = (struct rs_roster){
		.cards = rs_meeting_share(meeting, join ? fetch_card() : json_null()),
		.members = rs_allocate(meeting->size, sizeof(*roster->members)),
	};
	json_array_foreach(roster->cards, rank, card) {
		if (!json_is_object(card))
			continue;
		if (rank == meeting->rank)
			roster->self = &roster->members[roster->count];
		read_card(&roster->members[roster->count++], rank, card);
	}
}

void rs_roster_close(struct rs_roster *roster)
{
	for (size_t i = 0; i < roster->count; i++)
		free(roster->members[i].ends);
	free(roster->members);
	json_decref(roster->cards);
}

bool rs_roster_share_host(const struct rs_member *first, const struct rs_member *second)
{
	return !strcmp(first->place, second->place);
}
