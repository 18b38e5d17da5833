/* local.c: how this host is set up: its settings, provider, devices and limits. */
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "command.h"
#include "doctor/examine.h"
#include "host.h"
#include "human.h"
#include "libfabric.h"
#include "provider.h"
#include "screen.h"
#include "text.h"
#include "trial/station.h"
#include "trial/worker.h"

#define ENOUGH_DESCRIPTORS 4096
#define ENOUGH_LOCKED_MEMORY (UINT64_C(1) << 30)

struct reader {
	struct rs_settings_listener listener;
	json_t *findings;
	char *changed;
};

static void try_loading(struct rs_stream *parent, void *file)
{
	struct rs_station_attr attr = { RS_PROVIDER_NAME, .link = RS_LINK_AUTO, .caps = FI_TAGGED };
	const char *problem = rs_libfabric_load(file);
	struct fi_info *info;
	char *folder;

	if (problem)
		rs_fail(RS_EXIT_FAILED, "cannot load libfabric: %s", problem);
	folder = rs_provider_find_folder();
	info = rs_station_find(&attr);
	if (!info)
		rs_fail(RS_EXIT_FAILED, "libfabric %u.%u (%s) does not take the provider in %s: %s",
			FI_MAJOR(fi_version()), FI_MINOR(fi_version()), rs_libfabric_file(), folder,
			fi_version() < FI_VERSION(1, 17)
				? "it is older than 1.17"
				: rs_provider_explain() ?: "FI_LOG_LEVEL=info shows why");
	rs_stream_send(parent, json_pack("{so so so}", "folder", rs_json_text(folder), "libfabric",
					 rs_json_format("%u.%u", FI_MAJOR(fi_version()),
							FI_MINOR(fi_version())),
					 "file", rs_json_text(rs_libfabric_file())));
	free(folder);
}

json_t *rs_examine_loading(const char *file)
{
	return rs_worker_fetch(try_loading, (char *)file);
}

bool rs_examine_provider(json_t *findings)
{
	json_t *answer = rs_examine_loading(NULL);
	bool loads = !json_object_get(answer, "error");

	if (loads)
		rs_finding_add(
			findings, RS_FINDING_OK, "provider",
			"loads from %s under libfabric %s (%s)", rs_json_get_text(answer, "folder"),
			rs_json_get_text(answer, "libfabric"), rs_json_get_text(answer, "file"));
	else
		rs_finding_remedy(
			rs_finding_add(findings, RS_FINDING_ERROR, "provider", "%s",
				       rs_json_get_text(answer, "error")),
			"Install Ripstop and libfabric 1.17 or later, at the same paths on "
			"every host.");
	json_decref(answer);
	return loads;
}

static void note_problem(struct rs_settings_listener *listener, bool fatal, const char *text)
{
	struct reader *reader = rs_container_of(listener, struct reader, listener);

	rs_finding_remedy(rs_finding_add(reader->findings,
					 fatal ? RS_FINDING_ERROR : RS_FINDING_WARNING, "settings",
					 "%s", text),
			  "Correct or remove it. `ripstop config` shows where each value is from.");
}

static void note_choice(struct rs_settings_listener *listener,
			const struct rs_setting_choice *choice)
{
	struct reader *reader = rs_container_of(listener, struct reader, listener);
	char *before = reader->changed;

	if (choice->source == RS_FROM_DEFAULT)
		return;
	reader->changed = rs_text_format("%s%s%s=%s", before ?: "", before ? " " : "", choice->name,
					 choice->value);
	free(before);
}

bool rs_examine_settings(json_t *findings, struct rs_settings *settings)
{
	struct reader reader = { { .problem = note_problem, .chosen = note_choice },
				 findings,
				 NULL };
	bool good = !rs_settings_explain(settings, &reader.listener);

	if (good)
		rs_finding_add(findings, RS_FINDING_OK, "settings", "%s",
			       reader.changed ?: "all at their defaults");
	free(reader.changed);
	if (good && !(settings->links & (1U << RS_LINK_SHM)))
		rs_finding_remedy(
			rs_finding_add(findings, RS_FINDING_WARNING, "settings",
				       "with no shm, traffic within a host is far slower"),
			"Add shm to FI_RIPSTOP_LINKS.");
	return good;
}

static bool has_allowed_address(const json_t *interface, const char **rdma_port)
{
	bool allowed = false;

	*rdma_port = NULL;
	rs_json_each(address, interface, "addresses") {
		allowed |= rs_json_get_flag(address, "allowed");
		*rdma_port = *rdma_port ?: json_string_value(json_object_get(address, "rdma_port"));
	}
	return allowed;
}

/* A bridge with no carrier is only one that has no guest at present. */
static void examine_outage(json_t *findings, const json_t *interface)
{
	const char *name = rs_json_get_text(interface, "name");
	const char *state = rs_json_get_text(interface, "state");

	if (!strcmp(state, RS_STATE_DOWN))
		rs_finding_remedy(
			rs_finding_add(findings, RS_FINDING_WARNING, "devices",
				       "%s has an address, but is set down", name),
			"Run `ip link set %s up`, or leave it out with FI_RIPSTOP_IFACE=^%s.", name,
			name);
	else if (!strcmp(state, RS_STATE_NO_CARRIER) && rs_json_is(interface, "kind", "physical"))
		rs_finding_remedy(rs_finding_add(findings, RS_FINDING_WARNING, "devices",
						 "%s has no carrier", name),
				  "Check the cable of %s, and the port at its other end.", name);
}

/* Returns whether any interface is used with RDMA. */
static bool examine_interfaces(json_t *findings, const json_t *host)
{
	json_t *used = json_array();
	bool rdma = false;
	char *list;

	rs_json_each(interface, host, "interfaces") {
		const char *use = rs_json_get_text(interface, "use"), *port;
		bool plain = !strcmp(use, "active");

		if (!has_allowed_address(interface, &port))
			continue;
		examine_outage(findings, interface);
		if (rs_items_have("unused local", ' ', use))
			continue;
		rdma |= port != NULL;
		json_array_append_new(used, rs_json_format("%s%s%s%s%s%s",
							   rs_json_get_text(interface, "name"),
							   port ? " with RDMA on " : "", port ?: "",
							   plain ? "" : " (", plain ? "" : use,
							   plain ? "" : ")"));
	}
	list = rs_findings_list(used);
	if (*list)
		rs_finding_add(findings, RS_FINDING_OK, "devices", "jobs use %s", list);
	else
		rs_finding_remedy(
			rs_finding_add(findings, RS_FINDING_WARNING, "devices",
				       "no interface can be used, so a job must keep to one "
				       "host"),
			"`ripstop devices` says why each is left out.");
	free(list);
	json_decref(used);
	return rdma;
}

static void examine_rdma(json_t *findings, const json_t *host)
{
	const char *problem = rs_json_get_text(host, "rdma_problem");

	if (*problem)
		rs_finding_remedy(
			rs_finding_add(findings, RS_FINDING_WARNING, "devices",
				       "RDMA is present, but jobs will use TCP: %s", problem),
			"RDMA needs libibverbs, librdmacm and the device's driver for them, "
			"and an active port whose interface has an IP address. `ripstop "
			"devices` shows each port.");
}

static void examine_limits(json_t *findings, bool rdma)
{
	struct rlimit files = { 0 }, locked = { 0 };

	getrlimit(RLIMIT_NOFILE, &files);
	getrlimit(RLIMIT_MEMLOCK, &locked);
	if (files.rlim_cur >= ENOUGH_DESCRIPTORS)
		rs_finding_add(findings, RS_FINDING_OK, "limits", "%ju descriptors",
			       (uintmax_t)files.rlim_cur);
	else
		rs_finding_remedy(
			rs_finding_add(findings, RS_FINDING_WARNING, "limits",
				       "%ju descriptors, of which a rank takes one for each "
				       "peer on each TCP rail",
				       (uintmax_t)files.rlim_cur),
			"For large jobs raise `ulimit -n` (its hard limit is %ju), by nofile in "
			"limits.conf or LimitNOFILE in the launcher's service.",
			(uintmax_t)files.rlim_max);

	if (locked.rlim_cur == RLIM_INFINITY)
		rs_finding_add(findings, RS_FINDING_OK, "limits", "unlimited locked memory");
	else if (!rdma || locked.rlim_cur >= ENOUGH_LOCKED_MEMORY)
		rs_finding_add(findings, RS_FINDING_OK, "limits", "%s of locked memory%s",
			       rs_human_size(locked.rlim_cur).text,
			       rdma ? "" : ", which only RDMA needs");
	else
		rs_finding_remedy(
			rs_finding_add(findings, RS_FINDING_WARNING, "limits",
				       "%s of locked memory: beyond that, RDMA copies the data "
				       "or gives way to TCP",
				       rs_human_size(locked.rlim_cur).text),
			"Make `ulimit -l` unlimited, by memlock in limits.conf or "
			"LimitMEMLOCK in the launcher's service.");
}

static void send_host(struct rs_stream *parent, void *settings)
{
	rs_stream_send(parent, rs_host_describe(settings, NULL));
}

void rs_examine_host(json_t *findings, const struct rs_settings *settings)
{
	/* librdmacm keeps each device open that it has seen, and later workers would inherit it. */
	json_t *host = rs_worker_fetch(send_host, (void *)settings);
	bool rdma;

	if (json_object_get(host, "error"))
		rs_fail(RS_EXIT_FAILED, "%s", rs_json_get_text(host, "error"));
	rdma = examine_interfaces(findings, host);
	examine_rdma(findings, host);
	examine_limits(findings, rdma);
	json_decref(host);
}
