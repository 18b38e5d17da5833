/* error.h: what the error entries of event queues and completion queues have in common. */
#ifndef RS_OFI_ERROR_H
#define RS_OFI_ERROR_H

#include "channel/wire.h"
#include "ofi/fabric.h"

#define RS_ERROR_DATA_SIZE RS_CONNECT_DATA_SIZE

/* An error's data, in a buffer of its queue that lasts until the next error is read. */
struct rs_error_data {
	char *bytes;
	size_t length;
	bool text; /* it ends in a NUL, and still does when it is cut */
};

/* Writes @peer in words, or "" if there is none, as err_data. Returns the length with the NUL. */
size_t rs_error_describe_peer(const struct rs_name *peer, char text[RS_NAME_TEXT_SIZE]);

/*
 * Sets the err_data and err_data_size of the caller's entry: copies @data into the caller's
 * buffer if it brought one, and otherwise points at it.
 */
void rs_error_give_data(const struct rs_fabric *fabric, const struct rs_error_data *data,
			void **buffer, size_t *size);

/*
 * As fi_cq_strerror(), for a @peer from rs_error_describe_peer(), or NULL. With no @buffer, the
 * text lasts until this thread's next call.
 */
const char *rs_error_text(int cause, const char *peer, char *buffer, size_t size);

#endif
