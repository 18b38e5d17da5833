/* record.h: writing the lines of an answer, within its limit. See protocol.h. */
#ifndef RS_STATUS_RECORD_H
#define RS_STATUS_RECORD_H

#include "base/address.h"

/* All zero at first. @bytes are its owner's to free. */
struct rs_records {
	char *bytes;
	size_t length, size;
	size_t begun; /* where the line that is being written starts */
	bool full;    /* a line was left out, for the limit or for memory; so are all after it */
};

void rs_record_begin(struct rs_records *records, const char *type);
void rs_record_number(struct rs_records *records, const char *name, uint64_t number);
void rs_record_flag(struct rs_records *records, const char *name, bool flag);

/* These two leave the field out if it is NULL, empty or unspecified. */
void rs_record_text(struct rs_records *records, const char *name, const char *text);
void rs_record_ip(struct rs_records *records, const char *name, const struct rs_ip *ip);

/* As text, in @digits of hexadecimal. */
void rs_record_bits(struct rs_records *records, const char *name, uint64_t bits, int digits);

/* Writes the last line, for which there is always room if there was for the first. */
void rs_records_finish(struct rs_records *records);

#endif
