/* waitable.c: libfabric's kinds of wait object, on top of one futex and one descriptor. */
#include "ofi/waitable.h"

#include "base/log.h"
#include "ofi/wait_set.h"

int rs_waitable_open(struct rs_waitable *waitable, enum fi_wait_obj kind, struct fid_wait *set,
		     struct rs_listener **slot, bool (*has_news)(struct rs_waitable *waitable))
{
	int result;

	*waitable = (struct rs_waitable){ .kind = kind, .has_news = has_news };
	rs_wait_init(&waitable->wait, slot);
	waitable->wait.yields = kind == FI_WAIT_YIELD;
	if (kind == FI_WAIT_NONE || kind == FI_WAIT_UNSPEC || kind == FI_WAIT_YIELD)
		return 0;
	if (kind != FI_WAIT_FD && kind != FI_WAIT_SET) {
		rs_log_info("wait_obj %d is not offered: use FI_WAIT_UNSPEC or FI_WAIT_FD", kind);
		return -FI_ENOSYS;
	}
	if (kind == FI_WAIT_SET) {
		waitable->set = set ? rs_wait_set_of(&set->fid) : NULL;
		if (!waitable->set) {
			rs_log_info("FI_WAIT_SET needs a wait_set of this provider");
			return -FI_EINVAL;
		}
	}
	result = rs_wait_descriptor(&waitable->wait);
	if (result < 0)
		return result;
	result = waitable->set ? rs_wait_set_add(waitable->set, waitable) : 0;
	if (result)
		rs_wait_destroy(&waitable->wait);
	return result;
}

void rs_waitable_close(struct rs_waitable *waitable)
{
	if (waitable->set)
		rs_wait_set_remove(waitable->set, waitable);
	rs_wait_destroy(&waitable->wait);
}

static bool has_descriptor(const struct rs_waitable *waitable)
{
	return waitable->kind != FI_WAIT_NONE && waitable->kind != FI_WAIT_YIELD;
}

int rs_waitable_control(struct rs_waitable *waitable, int command, void *argument, bool readable)
{
	int fd;

	if (command != FI_GETWAIT && command != FI_GETWAITOBJ)
		return -FI_ENOSYS;
	if (!argument)
		return -FI_EINVAL;
	if (waitable->set)
		return fi_control(&waitable->set->fid.fid, command, argument);
	if (command == FI_GETWAITOBJ) {
		*(enum fi_wait_obj *)argument =
			has_descriptor(waitable) ? FI_WAIT_FD : waitable->kind;
		return 0;
	}
	if (!has_descriptor(waitable))
		return -FI_ENODATA;
	fd = rs_wait_descriptor(&waitable->wait);
	if (fd < 0)
		return fd;
	rs_wait_show(&waitable->wait, readable);
	*(int *)argument = fd;
	return 0;
}

int rs_waitable_try(struct rs_waitable *waitable)
{
	if (!has_descriptor(waitable)) {
		rs_log_info("fi_trywait was given an object that has no wait descriptor");
		return -FI_EINVAL;
	}
	return waitable->has_news(waitable) ? -FI_EAGAIN : 0;
}
