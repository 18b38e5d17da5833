/* loan.h: giving a socket the pages of a buffer, by way of a pipe, in place of a copy. */
#ifndef RS_LINK_TCP_LOAN_H
#define RS_LINK_TCP_LOAN_H

#include <stdbool.h>
#include <sys/types.h>
#include <sys/uio.h>

/* One for a link. Its pipe is opened when it is needed, and is empty between calls. */
struct rs_lender {
	enum {
		RS_LENDER_CLOSED,
		RS_LENDER_READY,
		RS_LENDER_UNABLE
	} state;
	int pipe[2];
};

void rs_lender_close(struct rs_lender *lender);

/*
 * As a nonblocking send() that raises no signal. Returns how many bytes @socket took. If not all,
 * it sets *@error to an errno, which is ENOTSUP if the rest has to be copied. The socket
 * gets at most a @packet at a time.
 */
size_t rs_lender_send(struct rs_lender *lender, int socket, struct iovec bytes, size_t packet,
		      int *error);

#endif
