/* filter.c: matching an interface against the user's rules. */
#include "base/filter.h"

#include <fnmatch.h>

static bool matches(const struct rs_interface_rule *rule, const char *name, const struct rs_ip *ip)
{
	if (rule->name[0])
		return !fnmatch(rule->name, name, FNM_CASEFOLD);
	return rs_subnet_contains(&rule->subnet, ip);
}

bool rs_interface_filter_allows(const struct rs_interface_filter *filter, const char *name,
				const struct rs_ip *ip)
{
	bool restricted = false;
	bool included = false;

	for (size_t i = 0; i < filter->count; i++) {
		const struct rs_interface_rule *rule = &filter->rules[i];
		bool match = matches(rule, name, ip);

		if (rule->excludes && match)
			return false;
		restricted |= !rule->excludes;
		included |= match;
	}
	return included || !restricted;
}
