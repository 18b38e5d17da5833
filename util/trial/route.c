/* route.c: pairing two hosts' addresses. Unlike the provider, it keeps the pairs that are down. */
#include "trial/route.h"

#include <string.h>

#include "host.h"
#include "text.h"

struct pairing {
	const struct rs_member *members[2];
	struct rs_route *routes;
	size_t count;
};

typedef bool fits(const struct pairing *pairing, const struct rs_end *first,
		  const struct rs_end *second);

static bool both_allow(const struct pairing *pairing, enum rs_link_id link)
{
	return pairing->members[0]->links & pairing->members[1]->links & (1U << link);
}

static void add(struct pairing *pairing, enum rs_link_id link, const struct rs_end *first,
		const struct rs_end *second)
{
	bool routed = first && !rs_subnet_contains(&first->subnet, &second->subnet.ip);

	if (both_allow(pairing, link) && pairing->count < RS_ROUTE_LIMIT - 1)
		pairing->routes[pairing->count++] =
			(struct rs_route){ link, { first, second }, routed };
}

static void add_rail(struct pairing *pairing, const struct rs_end *first,
		     const struct rs_end *second)
{
	if (first->rdma && second->rdma)
		add(pairing, RS_LINK_VERBS, first, second);
	add(pairing, RS_LINK_TCP, first, second);
}

static bool is_taken(const struct pairing *pairing, int side, const struct rs_end *end)
{
	for (size_t i = 0; i < pairing->count; i++) {
		const struct rs_end *taken = pairing->routes[i].ends[side];

		if (taken && !strcmp(taken->interface, end->interface))
			return true;
	}
	return false;
}

static bool has_address(const struct rs_member *member, const struct rs_end *end)
{
	for (size_t i = 0; i < member->end_count; i++)
		if (rs_ip_equal(&member->ends[i].subnet.ip, &end->subnet.ip))
			return true;
	return false;
}

static bool has_subnet_for(const struct rs_member *member, const struct rs_end *end)
{
	for (size_t i = 0; i < member->end_count; i++)
		if (rs_subnet_contains(&member->ends[i].subnet, &end->subnet.ip))
			return true;
	return false;
}

/* An address that both hosts have, such as a container bridge's, leads nowhere. */
static bool are_free(const struct pairing *pairing, const struct rs_end *first,
		     const struct rs_end *second)
{
	return !is_taken(pairing, 0, first) && !is_taken(pairing, 1, second) &&
	       !has_address(pairing->members[1], first) &&
	       !has_address(pairing->members[0], second);
}

static bool fit_by_subnet(const struct pairing *pairing, const struct rs_end *first,
			  const struct rs_end *second)
{
	return (rs_subnet_contains(&first->subnet, &second->subnet.ip) ||
		rs_subnet_contains(&second->subnet, &first->subnet.ip)) &&
	       ((first->up && second->up) || (first->physical && second->physical)) &&
	       are_free(pairing, first, second);
}

static bool fit_by_routes(const struct pairing *pairing, const struct rs_end *first,
			  const struct rs_end *second)
{
	return first->up && second->up && first->physical && second->physical &&
	       !has_subnet_for(pairing->members[0], second) &&
	       !has_subnet_for(pairing->members[1], first) && are_free(pairing, first, second);
}

static bool is_pinned(const struct rs_pin *pin, const struct rs_end *from, const struct rs_end *to)
{
	return rs_subnet_contains(&pin->destination, &to->subnet.ip) &&
	       (pin->has_source ? rs_subnet_contains(&pin->source, &from->subnet.ip)
				: rs_subnet_contains(&from->subnet, &to->subnet.ip));
}

static bool fit_by_pin(const struct pairing *pairing, const struct rs_end *first,
		       const struct rs_end *second)
{
	const struct rs_pins *pins = &pairing->members[0]->pins;

	for (size_t i = 0; i < pins->count; i++)
		if (is_pinned(&pins->items[i], first, second) ||
		    is_pinned(&pins->items[i], second, first))
			return !is_taken(pairing, 1, second);
	return false;
}

static bool fit_within_host(const struct pairing *pairing, const struct rs_end *first,
			    const struct rs_end *second)
{
	return first->up && rs_ip_equal(&first->subnet.ip, &second->subnet.ip) &&
	       !is_taken(pairing, 0, first);
}

static void pair(struct pairing *pairing, fits *fit)
{
	for (size_t i = 0; i < pairing->members[0]->end_count; i++) {
		const struct rs_end *first = &pairing->members[0]->ends[i];

		for (size_t j = 0; j < pairing->members[1]->end_count; j++) {
			const struct rs_end *second = &pairing->members[1]->ends[j];

			if (rs_ip_is_v4(&first->subnet.ip) == rs_ip_is_v4(&second->subnet.ip) &&
			    fit(pairing, first, second))
				add_rail(pairing, first, second);
		}
	}
}

size_t rs_route_list(const struct rs_member *first, const struct rs_member *second,
		     struct rs_route routes[RS_ROUTE_LIMIT])
{
	struct pairing pairing = { { first, second }, routes, 0 };

	if (rs_roster_share_host(first, second)) {
		add(&pairing, RS_LINK_SHM, NULL, NULL);
		pair(&pairing, fit_within_host);
	} else {
		pair(&pairing, fit_by_pin);
		if (!pairing.count) {
			pair(&pairing, fit_by_subnet);
			pair(&pairing, fit_by_routes);
		}
	}
	routes[pairing.count] = (struct rs_route){ .link = RS_LINK_AUTO };
	return pairing.count + 1;
}

const char *rs_route_link_name(const struct rs_route *route)
{
	return route->link == RS_LINK_AUTO ? "auto" : rs_link_name(route->link);
}

char *rs_route_outage(const struct rs_route *route, const struct rs_member *first,
		      const struct rs_member *second)
{
	const struct rs_end *const *ends = route->ends;
	int side;

	if (!ends[0] || (ends[0]->up && ends[1]->up))
		return NULL;
	/* An end that is set down takes the carrier from the other. */
	side = ends[0]->up || !strcmp(ends[1]->state, RS_STATE_DOWN);
	return rs_text_format("%s of %s %s", ends[side]->interface, (side ? second : first)->name,
			      strcmp(ends[side]->state, RS_STATE_DOWN) ? "has no carrier"
								       : "is set down");
}

json_t *rs_route_describe_end(const struct rs_member *member, const struct rs_end *end)
{
	return json_pack("{ss ss? ss?}", "host", member->name, "interface",
			 end ? end->interface : NULL, "address", end ? end->address : NULL);
}
