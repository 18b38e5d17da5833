/* names.c: a target: any bytes as an address in each format. One that is taken converts back. */
#include <rdma/fi_errno.h>

#include "fuzz.h"
#include "ofi/formats.h"

const char fuzz_name[] = "names";
const char *const fuzz_goals[] = { "a name is taken", "a socket address is taken",
				   "a string is taken", "an address is refused", NULL };

static const uint32_t formats[] = { FI_FORMAT_UNSPEC, FI_SOCKADDR, FI_SOCKADDR_IN, FI_SOCKADDR_IN6,
				    FI_ADDR_STR };

static void convert(uint32_t format, const struct rs_name *name)
{
	size_t length = 0, room = 1 + fuzz_byte() % RS_ADDRESS_SIZE;
	char *address = malloc(room), again[RS_ADDRESS_SIZE];
	struct rs_name back;

	rs_address_from_name(format, name, NULL, &length);
	fuzz_check(length <= RS_ADDRESS_SIZE, "an address takes %zu bytes", length);
	fuzz_check((rs_address_from_name(format, name, address, &(size_t){ room }) ==
		    -FI_ETOOSMALL) == (room < length),
		   "a short buffer is misjudged");
	free(address);
	address = malloc(length);
	rs_address_from_name(format, name, address, &length);
	fuzz_check(rs_address_size(format, address) == length &&
			   !rs_address_to_name(format, address, length, &back) &&
			   back.port == name->port,
		   "an address in format %u does not convert back", format);
	rs_address_from_name(format, &back, again, &(size_t){ sizeof(again) });
	fuzz_check(rs_ip_is_unspecified((struct rs_ip[]){ rs_address_ip(&back) }) ||
			   !memcmp(address, again, length),
		   "an address in format %u changes on its way back", format);
	free(address);
}

static void use(const struct rs_name *name)
{
	struct rs_ip ips[RS_NAME_ADDRESS_LIMIT];
	char text[RS_NAME_TEXT_SIZE];

	fuzz_check(rs_name_valid(name) && rs_name_addresses(name, ips) <= rs_count_of(ips),
		   "a name that was taken is not valid");
	fuzz_check(strlen(rs_name_describe(name, text)) < sizeof(text) - 1, "a name is cut short");
	for (size_t i = 0; i < rs_count_of(formats); i++)
		convert(formats[i], name);
}

void fuzz_run(void)
{
	static const char *const starts[] = { "", "fi_sockaddr_in://", "fi_sockaddr_in6://[",
					      "fi_sockaddr://10.0.0." };
	uint32_t format = fuzz_pick(formats);
	const char *start = format == FI_ADDR_STR ? fuzz_pick(starts) : "";
	size_t before = strlen(start), length = before + fuzz_number() % 2048;
	char *address = malloc(length ?: 1);
	struct rs_name name;
	int error;

	/* NOLINTNEXTLINE(bugprone-not-null-terminated-result): the input ends it, or does not */
	memcpy(address, start, before);
	fuzz_fill(address + before, length - before);
	error = rs_address_to_name(format, address, length, &name);
	fuzz_check(!error || error == -FI_EINVAL, "an address gives error %d", error);
	fuzz_reach(error, "an address is refused");
	fuzz_reach(!error, format == FI_FORMAT_UNSPEC ? "a name is taken"
			   : format == FI_ADDR_STR    ? "a string is taken"
						      : "a socket address is taken");
	if (!error)
		use(&name);
	free(address);
}
