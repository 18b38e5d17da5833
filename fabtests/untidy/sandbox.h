/* sandbox.h: seccomp filters, which hold for this thread and all that it starts. */
#ifndef RS_UNTIDY_SANDBOX_H
#define RS_UNTIDY_SANDBOX_H

#include <linux/seccomp.h>
#include <stdint.h>
#include <sys/syscall.h>

/* A system call, if the bits @mask of one of its arguments are @value. No mask: always. */
struct rs_sandbox_rule {
	int call;
	unsigned int argument;
	uint32_t mask, value;
};

/* @action is a SECCOMP_RET_*. Returns 0, or -1 with errno set. */
int rs_sandbox_add(const struct rs_sandbox_rule *rule, uint32_t action);

#endif
