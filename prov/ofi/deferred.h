/* deferred.h: the deferred work of a domain. */
#ifndef RS_OFI_DEFERRED_H
#define RS_OFI_DEFERRED_H

struct rs_domain;

/*
 * FI_QUEUE_WORK, FI_CANCEL_WORK and FI_FLUSH_WORK; else -FI_ENOSYS. It takes the lock. A flush is
 * given NULL for all work, or a struct fi_deferred_work for all that waits for its counter.
 */
int rs_deferred_control(struct rs_domain *domain, int command, void *argument);

#endif
