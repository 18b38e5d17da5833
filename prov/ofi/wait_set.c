/* wait_set.c: fi_wait_open() and fi_wait(). */
#include "ofi/wait_set.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "ofi/fid_ops.h"

int rs_wait_set_add(struct rs_wait_set *set, struct rs_waitable *member)
{
	struct epoll_event event = { .events = EPOLLIN };

	if (epoll_ctl(set->fd, EPOLL_CTL_ADD, member->wait.fd, &event))
		return -errno;
	pthread_mutex_lock(&set->mutex);
	rs_list_append(&set->members, &member->node);
	pthread_mutex_unlock(&set->mutex);
	return 0;
}

void rs_wait_set_remove(struct rs_wait_set *set, struct rs_waitable *member)
{
	epoll_ctl(set->fd, EPOLL_CTL_DEL, member->wait.fd, NULL);
	pthread_mutex_lock(&set->mutex);
	rs_list_remove(&member->node);
	pthread_mutex_unlock(&set->mutex);
}

int rs_wait_set_try(struct rs_wait_set *set)
{
	bool news = false;

	pthread_mutex_lock(&set->mutex);
	rs_list_for_each(member, &set->members, struct rs_waitable, node)
		news |= member->has_news(member);
	pthread_mutex_unlock(&set->mutex);
	return news ? -FI_EAGAIN : 0;
}

static int wait_set_wait(struct fid_wait *fid, int timeout)
{
	struct rs_wait_set *set = rs_container_of(fid, struct rs_wait_set, fid);
	struct epoll_event event;
	int count;

	if (rs_wait_set_try(set))
		return 0;
	count = epoll_wait(set->fd, &event, 1, timeout < 0 ? -1 : timeout);
	if (count < 0)
		return -errno;
	return count ? 0 : -FI_ETIMEDOUT;
}

static int wait_set_control(struct fid *fid, int command, void *argument)
{
	if (command != FI_GETWAIT && command != FI_GETWAITOBJ)
		return -FI_ENOSYS;
	if (!argument)
		return -FI_EINVAL;
	if (command == FI_GETWAIT)
		*(int *)argument = rs_wait_set_of(fid)->fd;
	else
		*(enum fi_wait_obj *)argument = FI_WAIT_FD;
	return 0;
}

static int wait_set_close(struct fid *fid)
{
	struct rs_wait_set *set = rs_container_of(fid, struct rs_wait_set, fid.fid);
	bool busy;

	pthread_mutex_lock(&set->mutex);
	busy = !rs_list_empty(&set->members);
	pthread_mutex_unlock(&set->mutex);
	if (busy)
		return -FI_EBUSY;
	close(set->fd);
	pthread_mutex_destroy(&set->mutex);
	set->fabric->users--;
	free(set);
	return 0;
}

static struct fi_ops fid_ops =
	RS_FID_OPS(wait_set_close, rs_no_bind, wait_set_control, rs_no_ops_open);

static struct fi_ops_wait wait_ops = { .size = sizeof(wait_ops), .wait = wait_set_wait };

struct rs_wait_set *rs_wait_set_of(struct fid *fid)
{
	return fid && fid->ops == &fid_ops ? rs_container_of(fid, struct rs_wait_set, fid.fid)
					   : NULL;
}

int rs_wait_set_open(struct fid_fabric *fabric, struct fi_wait_attr *attr, struct fid_wait **fid)
{
	struct rs_wait_set *set;
	int fd;

	if (!attr || !fid)
		return -FI_EINVAL;
	if (attr->flags)
		return -FI_EBADFLAGS;
	if (attr->wait_obj != FI_WAIT_UNSPEC && attr->wait_obj != FI_WAIT_FD &&
	    attr->wait_obj != FI_WAIT_YIELD) {
		rs_log_info("wait_obj %d is not offered for a wait set", attr->wait_obj);
		return -FI_ENOSYS;
	}
	fd = epoll_create1(EPOLL_CLOEXEC);
	if (fd < 0)
		return -errno;
	set = calloc(1, sizeof(*set));
	if (!set) {
		close(fd);
		return -FI_ENOMEM;
	}
	set->fid = (struct fid_wait){ { FI_CLASS_WAIT, NULL, &fid_ops }, &wait_ops };
	set->fd = fd;
	pthread_mutex_init(&set->mutex, NULL);
	rs_list_init(&set->members);
	set->fabric = rs_fabric_of(fabric);
	set->fabric->users++;
	*fid = &set->fid;
	return 0;
}
