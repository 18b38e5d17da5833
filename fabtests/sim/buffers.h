/* buffers.h: the buffers that simulated programs lend to the provider, and then take back. */
#ifndef SIM_BUFFERS_H
#define SIM_BUFFERS_H

#include "world.h"
#include "xfer/request.h"

#define SIM_PAYLOAD_LIMIT (4 * SIM_MIB)

/* At the start of each run. */
void sim_buffers_reset(void);

/* SIM_PAYLOAD_LIMIT bytes of noise, which differ for each @number. */
const void *sim_payload(uint64_t number);

/* Makes a buffer of one or more stretches that holds @content, or is blank if that is NULL. */
void sim_buffer_lend(struct rs_vector *vector, size_t length, const void *content);

/* Whether it begins with @length bytes of @content, and is blank from there on. */
bool sim_buffer_holds(const struct rs_vector *vector, const void *content, size_t length);

/* The program has it back, and overwrites it. Nobody may touch it again. */
void sim_buffer_take_back(const struct rs_vector *vector);

/* Fails the run if that range of @buffer, which a link is about to touch, was taken back. */
void sim_buffer_touch(const struct rs_buffer *buffer, uint64_t offset, size_t length);

/* Copies out what a stretch holds now, and returns whether it is still on loan. */
bool sim_buffer_peek(void *to, const void *from, size_t length);

/* Fails the run if anything was written between buffers, or to one that was taken back. */
void sim_buffers_check(void);

#endif
