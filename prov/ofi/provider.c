/* provider.c: the entry point through which libfabric loads the provider. */
#include <sodium.h>

#include "base/log.h"
#include "base/socket.h"
#include "ofi/fabric.h"
#include "ofi/info.h"

/* Private to libfabric: ofi_rxm and ofi_rxd set it when they look for a provider to sit on. */
#define CORE_PROVIDER_ONLY (UINT64_C(1) << 59)

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void);

/* Not done at load, which happens in every program that uses libfabric. */
static int start_sodium(void)
{
	if (sodium_init() >= 0)
		return 0;
	rs_log_user("libsodium could not be initialised: it needs getrandom() or /dev/urandom");
	return -FI_EIO;
}

static int provider_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
			    const struct fi_info *hints, struct fi_info **list)
{
	int result;

	/* A layered "ripstop;ofi_rxm" would be listed ahead of the provider's own entries. */
	if (flags & CORE_PROVIDER_ONLY)
		return -FI_ENODATA;
	result = start_sodium();
	return result ? result : rs_info_get(version, node, service, flags, hints, list);
}

static int provider_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	int result;

	rs_socket_shield_standard();
	result = start_sodium();
	return result ? result : rs_fabric_open(attr, fabric, context);
}

/* The keeper of a domain that was never closed runs on, and libfabric's log is about to go. */
static void provider_cleanup(void)
{
	rs_log_attach(NULL);
}

static struct fi_provider provider = {
	.version = RS_PROVIDER_VERSION,
	.name = RS_PROVIDER_NAME,
	.getinfo = provider_getinfo,
	.fabric = provider_fabric,
	.cleanup = provider_cleanup,
};

struct fi_provider *fi_prov_ini(void)
{
	/* libfabric hides a provider from programs that ask for a newer API than it declares. */
	provider.fi_version = fi_version();
	rs_log_attach(&provider);
	rs_settings_define(&provider);
	return &provider;
}
