/* status.c: carrying out requests, and noting what happens between them. */
#include "config.h"

#include "status/status.h"

#include <unistd.h>

#include "base/log.h"
#include "status/account.h"

static void refuse(struct rs_records *records, const char *why)
{
	rs_record_begin(records, "refusal");
	rs_record_text(records, "why", why);
}

static void drain(struct rs_status *status, const char *interface, bool drained,
		  struct rs_records *records)
{
	static const char *const states[] = {
		[RS_DRAIN_QUIET] = "quiet",
		[RS_DRAIN_BUSY] = "busy",
		[RS_DRAIN_ONLY_WAY] = "needed",
	};
	bool changes;

	if (!interface || !*interface || strlen(interface) >= IF_NAMESIZE) {
		refuse(records, "that is no interface's name");
		return;
	}
	changes = rs_site_is_drained(status->site, interface) != drained;
	if (!rs_site_drain(status->site, interface, drained)) {
		refuse(records, "too many interfaces are drained");
		return;
	}
	if (changes)
		rs_journal_note(&status->journal, drained ? "drained" : "undrained", interface,
				NULL, NULL);
	rs_record_begin(records, "process");
	if (status->launch.rank != RS_NO_RANK)
		rs_record_number(records, "rank", status->launch.rank);
	rs_record_begin(records, "drain");
	rs_record_text(records, "state",
		       drained	 ? states[rs_site_drain_state(status->site, interface)]
		       : changes ? "undrained"
				 : "unchanged");
}

static void answer(struct rs_desk *desk, char *request, struct rs_records *records)
{
	struct rs_status *status = rs_container_of(desk, struct rs_status, desk);
	unsigned long version = strtoul(strsep(&request, " "), NULL, 10);
	const char *verb = strsep(&request, " ") ?: "";

	rs_record_begin(records, "answer");
	rs_record_number(records, "version", RS_STATUS_VERSION);
	rs_record_text(records, "release", PACKAGE_VERSION);
	if (version != RS_STATUS_VERSION)
		refuse(records, "the request is of another version");
	else if (!strcmp(verb, "status") || !strcmp(verb, "pending"))
		rs_account_write(status, !strcmp(verb, "pending"), records);
	else if (!strcmp(verb, "drain") || !strcmp(verb, "undrain"))
		drain(status, request, !strcmp(verb, "drain"), records);
	else
		refuse(records, "the request is unknown");
}

void rs_status_open(struct rs_status *status, struct rs_site *site, struct rs_poller *poller,
		    const struct rs_status_ops *ops)
{
	int error = rs_desk_open(&status->desk, poller, &site->agenda, answer);

	if (error)
		rs_log_info("`ripstop status` will not see this domain: %s", strerror(-error));
	rs_launch_read(&status->launch, environ);
	status->site = site;
	status->ops = ops;
	site->rank = status->launch.rank;
}

void rs_status_close(struct rs_status *status)
{
	rs_desk_close(&status->desk);
}

void rs_status_observe(struct rs_status *status, enum rs_incident incident,
		       const struct rs_device *device, const struct rs_channel *channel,
		       const char *why)
{
	const char *interface = device ? device->name : NULL;
	const struct rs_peer *peer;

	switch (incident) {
	case RS_INCIDENT_PATH_FAILED:
		rs_journal_note(&status->journal, "path_failed", interface, channel, why);
		break;
	case RS_INCIDENT_PATHS_BACK:
		rs_journal_note(&status->journal, "paths_back", interface, NULL, NULL);
		break;
	case RS_INCIDENT_PEER_LOST:
		peer = rs_container_of(channel, struct rs_peer, channel);
		rs_ledger_add(&status->ended, peer);
		if (rs_peer_is_dead(peer))
			rs_journal_note(&status->journal, "peer_dead", NULL, channel,
					rs_cause_text(channel->cause));
		break;
	}
}

void rs_status_device_changed(struct rs_status *status, const struct rs_device *device,
			      enum rs_device_event event)
{
	const char *kind = event == RS_DEVICE_DOWN   ? "interface_down"
			   : event == RS_DEVICE_UP   ? "interface_up"
			   : event == RS_DEVICE_GONE ? "interface_removed"
						     : NULL;

	if (kind)
		rs_journal_note(&status->journal, kind, device->name, NULL, NULL);
}
