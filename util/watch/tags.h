/* tags.h: what an MPI means by the 64 bits of a libfabric tag. */
#ifndef RS_UTIL_WATCH_TAGS_H
#define RS_UTIL_WATCH_TAGS_H

#include "json.h"

#define RS_TAGS_LAYOUTS "openmpi mpich intel none"

/*
 * Gives @process the field "mpi" if it runs one, and each of its tagged pending items their
 * meaning. @layout is one of RS_TAGS_LAYOUTS, or NULL to go by the libraries that it has loaded.
 */
void rs_tags_decode(json_t *process, const char *layout);

#endif
