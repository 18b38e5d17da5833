/* error.c: the data and the text of an error entry. */
#include "ofi/error.h"

#include <stdio.h>

#include "xfer/completions.h"

#define TEXT_SIZE 256

size_t rs_error_describe_peer(const struct rs_name *peer, char text[RS_NAME_TEXT_SIZE])
{
	text[0] = '\0';
	return strlen(rs_name_valid(peer) ? rs_name_describe(peer, text) : text) + 1;
}

void rs_error_give_data(const struct rs_fabric *fabric, const struct rs_error_data *data,
			void **buffer, size_t *size)
{
	bool has_size = !rs_api_is_old(fabric->fid.api_version);
	char *copy = *buffer;

	/* A caller that reuses its entry brings back the queue's own buffer. */
	if (!has_size || !*size || !copy || copy == data->bytes) {
		*buffer = data->length ? data->bytes : NULL;
		if (has_size)
			*size = data->length;
		return;
	}
	*size = rs_min(*size, data->length);
	if (*size)
		memcpy(copy, data->bytes, *size);
	if (data->text && *size)
		copy[*size - 1] = '\0';
}

const char *rs_error_text(int cause, const char *peer, char *buffer, size_t size)
{
	static _Thread_local char text[TEXT_SIZE];
	const char *words = rs_cause_text((enum fi_ripstop_cause)cause);

	if (cause != FI_RIPSTOP_CAUSE_NONE && peer && *peer)
		snprintf(text, sizeof(text), "%s (peer %.*s)", words, RS_NAME_TEXT_SIZE - 1, peer);
	else
		snprintf(text, sizeof(text), "%s", words);
	if (!buffer || !size)
		return text;
	snprintf(buffer, size, "%s", text);
	return buffer;
}
