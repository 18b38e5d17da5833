/* log.h: what the provider says, to the user and to libfabric's log. */
#ifndef RS_BASE_LOG_H
#define RS_BASE_LOG_H

#include <rdma/providers/fi_prov.h>

#include "base/compiler.h"

/* Sends the log to libfabric under @provider. Until then rs_log_info() says nothing. */
void rs_log_attach(const struct fi_provider *provider);

/*
 * One line on stderr, after "ripstop: HOST:PID: ", for what the user must know whatever the log
 * level. It is written with one call, so the lines of several ranks do not mix. It allocates
 * nothing and raises no SIGPIPE. Each message has an entry in ripstop-troubleshooting(7).
 */
void rs_log_user(const char *format, ...) RS_PRINTF(1);

/* One line in libfabric's log, shown under FI_LOG_LEVEL=info. */
#define rs_log_info(...) rs_log_info_at(__func__, __LINE__, __VA_ARGS__)
void rs_log_info_at(const char *function, int line, const char *format, ...) RS_PRINTF(3);

#endif
