/* deny.c: runs a command with some system calls denied, as a container's runtime would. */
#include <err.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sandbox.h"

static const struct denial {
	const char *name;
	struct rs_sandbox_rule rule;
	int error;
} denials[] = {
	{ "membarrier", { .call = SYS_membarrier }, EPERM },
	{ "memfd_create", { .call = SYS_memfd_create }, ENOSYS },
	{ "process_vm_readv", { .call = SYS_process_vm_readv }, EPERM },
	{ "process_vm_writev", { .call = SYS_process_vm_writev }, EPERM },
	{ "set_robust_list", { .call = SYS_set_robust_list }, ENOSYS },
	{ "userfaultfd", { .call = SYS_userfaultfd }, EPERM },
	{ "unix_sockets", { SYS_socket, 0, UINT32_MAX, AF_UNIX }, EAFNOSUPPORT },
	{ "binding_to_an_index", { SYS_setsockopt, 2, UINT32_MAX, SO_BINDTOIFINDEX }, ENOPROTOOPT },
	{ "ipv6_sockets", { SYS_socket, 0, UINT32_MAX, AF_INET6 }, EAFNOSUPPORT },
	{ "netlink_sockets", { SYS_socket, 0, UINT32_MAX, AF_NETLINK }, EAFNOSUPPORT },
};

static void deny(const char *name)
{
	for (size_t i = 0; i < sizeof(denials) / sizeof(denials[0]); i++) {
		if (strcmp(name, denials[i].name) != 0)
			continue;
		if (rs_sandbox_add(&denials[i].rule, SECCOMP_RET_ERRNO | denials[i].error))
			err(2, "cannot install a seccomp filter");
		return;
	}
	errx(2, "'%s' is not among the calls that can be denied", name);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: deny CALL[,CALL...] COMMAND...");
	for (char *list = argv[1]; list;)
		deny(strsep(&list, ","));
	execvp(argv[2], argv + 2);
	err(2, "cannot run %s", argv[2]);
}
