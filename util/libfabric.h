/*
 * libfabric.h: libfabric, loaded when one of its functions is first called.
 *
 * The command is not linked with it: its built-in providers need RDMA libraries, and one of them
 * sleeps for 0.2 s and takes over signals as it is loaded, which `ripstop run` must not pass on.
 */
#ifndef RS_UTIL_LIBFABRIC_H
#define RS_UTIL_LIBFABRIC_H

/* Loads @file, or the system's if NULL, unless one is loaded. Returns NULL, or why it cannot. */
const char *rs_libfabric_load(const char *file);

/* The path of the one that is loaded. */
const char *rs_libfabric_file(void);

#endif
