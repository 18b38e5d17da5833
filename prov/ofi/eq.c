/* eq.c: the calls of fi_eq(3), and the posting of events. */
#include "ofi/eq.h"

#include <stdlib.h>

#include "base/log.h"
#include "ofi/fid_ops.h"

/* Events and errors wait in one list, so that an error never overtakes what led up to it. */
struct event {
	struct rs_list node;
	uint32_t type;
	bool is_error;	       /* its head is a struct fi_eq_err_entry */
	bool has_text;	       /* its data is a peer in words */
	const struct fid *fid; /* NULL if the program wrote it */
	struct fi_info *info;  /* the event's, until it is read */
	size_t head_size;      /* a reader must take this much, and may leave the data behind it */
	size_t size;
	char bytes[];
};

static struct rs_eq *eq_of(struct fid_eq *fid)
{
	return rs_container_of(fid, struct rs_eq, fid);
}

static struct event *first_event(struct rs_eq *eq)
{
	return rs_list_first(&eq->events, struct event, node);
}

/* Queues an event like @model, made of @head and @data. */
static int post(struct rs_eq *eq, const struct event *model, const void *head, const void *data,
		size_t length)
{
	struct event *event = malloc(sizeof(*event) + model->head_size + length);

	if (!event)
		return -FI_ENOMEM;
	*event = *model;
	event->size = model->head_size + length;
	if (model->head_size)
		memcpy(event->bytes, head, model->head_size);
	if (length)
		memcpy(event->bytes + model->head_size, data, length);
	pthread_mutex_lock(&eq->mutex);
	rs_list_append(&eq->events, &event->node);
	rs_wait_wake(&eq->waitable.wait);
	rs_wait_show(&eq->waitable.wait, true);
	pthread_mutex_unlock(&eq->mutex);
	return 0;
}

int rs_eq_post(struct rs_eq *eq, uint32_t type, const struct fi_eq_entry *entry)
{
	struct event model = { .type = type, .fid = entry->fid, .head_size = sizeof(*entry) };

	return post(eq, &model, entry, NULL, 0);
}

int rs_eq_post_connection(struct rs_eq *eq, uint32_t type, struct fid *fid, struct fi_info *info,
			  const void *data, size_t length)
{
	struct fi_eq_cm_entry entry = { .fid = fid, .info = info };
	struct event model = { .type = type, .fid = fid, .info = info, .head_size = sizeof(entry) };

	return post(eq, &model, &entry, data, length);
}

static int post_error(struct rs_eq *eq, const struct fi_eq_err_entry *entry, bool has_text)
{
	struct event model = {
		.is_error = true,
		.has_text = has_text,
		.fid = entry->fid,
		.head_size = sizeof(*entry),
	};

	return post(eq, &model, entry, entry->err_data,
		    rs_min(entry->err_data_size, RS_ERROR_DATA_SIZE));
}

int rs_eq_post_error(struct rs_eq *eq, const struct fi_eq_err_entry *entry)
{
	return post_error(eq, entry, false);
}

int rs_eq_post_failure(struct rs_eq *eq, struct fid *fid, fi_addr_t address,
		       const struct rs_failure *failure, const void *data, size_t length)
{
	bool has_text = failure->cause != FI_RIPSTOP_CAUSE_PEER_REFUSED;
	char peer[RS_NAME_TEXT_SIZE];
	struct fi_eq_err_entry entry = {
		.fid = fid,
		.context = fid->context,
		.data = address,
		.err = rs_cause_error(failure->cause),
		.prov_errno = (int)failure->cause,
		.err_data = has_text ? peer : (void *)data,
		.err_data_size = has_text ? rs_error_describe_peer(&failure->peer, peer) : length,
	};

	return post_error(eq, &entry, has_text);
}

static void drop(struct rs_eq *eq, struct event *event)
{
	rs_list_unlink(&event->node);
	rs_wait_show(&eq->waitable.wait, !rs_list_empty(&eq->events));
	fi_freeinfo(event->info);
	free(event);
}

void rs_eq_forget(struct rs_eq *eq, const struct fid *fid)
{
	pthread_mutex_lock(&eq->mutex);
	rs_list_for_each_safe(event, &eq->events, struct event, node)
		if (event->fid == fid)
			drop(eq, event);
	pthread_mutex_unlock(&eq->mutex);
}

bool rs_eq_has_events(struct rs_eq *eq)
{
	bool any;

	pthread_mutex_lock(&eq->mutex);
	any = !rs_list_empty(&eq->events);
	pthread_mutex_unlock(&eq->mutex);
	return any;
}

static bool has_news(struct rs_waitable *waitable)
{
	return rs_eq_has_events(rs_container_of(waitable, struct rs_eq, waitable));
}

static ssize_t take(struct rs_eq *eq, uint32_t *type, void *buffer, size_t size, uint64_t flags)
{
	struct event *event = first_event(eq);

	if (!event)
		return -FI_EAGAIN;
	if (event->is_error)
		return -FI_EAVAIL;
	if (size < event->head_size)
		return -FI_ETOOSMALL;
	size = rs_min(size, event->size);
	if (size)
		memcpy(buffer, event->bytes, size);
	if (type)
		*type = event->type;
	if (!(flags & FI_PEEK)) {
		event->info = NULL;
		drop(eq, event);
	}
	return (ssize_t)size;
}

static ssize_t eq_wait(struct fid_eq *fid, uint32_t *type, void *buffer, size_t size, int timeout,
		       uint64_t flags)
{
	uint64_t deadline = rs_wait_deadline(timeout);
	struct rs_eq *eq = eq_of(fid);
	struct rs_wait *wait = &eq->waitable.wait;
	bool may_sleep = timeout;
	ssize_t result;

	if (size && !buffer)
		return -FI_EINVAL;
	pthread_mutex_lock(&eq->mutex);
	while (may_sleep && rs_list_empty(&eq->events)) {
		unsigned int epoch = rs_wait_begin(wait);

		pthread_mutex_unlock(&eq->mutex);
		may_sleep = !rs_wait_sleep(wait, epoch, deadline);
		pthread_mutex_lock(&eq->mutex);
		rs_wait_end(wait);
	}
	result = take(eq, type, buffer, size, flags);
	pthread_mutex_unlock(&eq->mutex);
	return result;
}

static ssize_t eq_read(struct fid_eq *fid, uint32_t *type, void *buffer, size_t size,
		       uint64_t flags)
{
	return eq_wait(fid, type, buffer, size, 0, flags);
}

static void report_error(struct rs_eq *eq, const struct event *event, struct fi_eq_err_entry *entry)
{
	struct rs_error_data data = { eq->error_data, event->size - event->head_size,
				      event->has_text };

	memcpy(entry, event->bytes, offsetof(struct fi_eq_err_entry, err_data));
	memcpy(data.bytes, event->bytes + event->head_size, data.length);
	rs_error_give_data(eq->fabric, &data, &entry->err_data, &entry->err_data_size);
}

static ssize_t eq_read_error(struct fid_eq *fid, struct fi_eq_err_entry *entry, uint64_t flags)
{
	struct rs_eq *eq = eq_of(fid);
	ssize_t result = -FI_EAGAIN;
	struct event *event;

	if (!entry)
		return -FI_EINVAL;
	pthread_mutex_lock(&eq->mutex);
	event = first_event(eq);
	if (event && event->is_error) {
		report_error(eq, event, entry);
		if (!(flags & FI_PEEK))
			drop(eq, event);
		result = sizeof(*entry);
	}
	pthread_mutex_unlock(&eq->mutex);
	return result;
}

static ssize_t eq_write(struct fid_eq *fid, uint32_t type, const void *buffer, size_t size,
			uint64_t flags)
{
	struct event model = { .type = type, .head_size = size };
	int result;

	if ((size && !buffer) || size > INT32_MAX)
		return -FI_EINVAL;
	if (flags)
		return -FI_EBADFLAGS;
	result = post(eq_of(fid), &model, buffer, NULL, 0);
	return result ? result : (ssize_t)size;
}

static const char *eq_strerror(struct fid_eq *fid, int cause, const void *data, char *buffer,
			       size_t size)
{
	return rs_error_text(cause, cause == FI_RIPSTOP_CAUSE_PEER_REFUSED ? NULL : data, buffer,
			     size);
}

static int eq_control(struct fid *fid, int command, void *argument)
{
	struct rs_eq *eq = rs_container_of(fid, struct rs_eq, fid.fid);
	int result;

	pthread_mutex_lock(&eq->mutex);
	result = rs_waitable_control(&eq->waitable, command, argument, !rs_list_empty(&eq->events));
	pthread_mutex_unlock(&eq->mutex);
	return result;
}

static int eq_close(struct fid *fid)
{
	struct rs_eq *eq = rs_container_of(fid, struct rs_eq, fid.fid);

	if (eq->users)
		return -FI_EBUSY;
	rs_waitable_close(&eq->waitable);
	rs_list_for_each_safe(event, &eq->events, struct event, node) {
		fi_freeinfo(event->info);
		free(event);
	}
	pthread_mutex_destroy(&eq->mutex);
	eq->fabric->users--;
	free(eq);
	return 0;
}

static struct fi_ops fid_ops = RS_FID_OPS(eq_close, rs_no_bind, eq_control, rs_no_ops_open);

static struct fi_ops_eq eq_ops = {
	.size = sizeof(eq_ops),
	.read = eq_read,
	.readerr = eq_read_error,
	.write = eq_write,
	.sread = eq_wait,
	.strerror = eq_strerror,
};

struct rs_eq *rs_eq_of(struct fid *fid)
{
	return fid && fid->ops == &fid_ops ? rs_container_of(fid, struct rs_eq, fid.fid) : NULL;
}

int rs_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **fid,
	       void *context)
{
	struct rs_eq *eq;
	int result;

	if (!attr || !fid)
		return -FI_EINVAL;
	if (attr->flags & ~(FI_WRITE | FI_AFFINITY)) {
		rs_log_info("an event queue takes no flag but FI_WRITE and FI_AFFINITY");
		return -FI_EBADFLAGS;
	}
	eq = calloc(1, sizeof(*eq));
	if (!eq)
		return -FI_ENOMEM;
	eq->fid = (struct fid_eq){ { FI_CLASS_EQ, context, &fid_ops }, &eq_ops };
	eq->fabric = rs_fabric_of(fabric);
	pthread_mutex_init(&eq->mutex, NULL);
	rs_list_init(&eq->events);
	result = rs_waitable_open(&eq->waitable, attr->wait_obj, attr->wait_set, NULL, has_news);
	if (result) {
		pthread_mutex_destroy(&eq->mutex);
		free(eq);
		return result;
	}
	eq->fabric->users++;
	*fid = &eq->fid;
	return 0;
}
