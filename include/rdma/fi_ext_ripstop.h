/* fi_ext_ripstop.h: what the ripstop provider offers beyond libfabric's own calls. */
#ifndef FI_EXT_RIPSTOP_H
#define FI_EXT_RIPSTOP_H

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * The prov_errno of an error entry. fi_cq_strerror() and fi_eq_strerror() put it in words. The
 * comment gives the entry's err. The numbers are part of the wire format and never change.
 */
enum fi_ripstop_cause {
	FI_RIPSTOP_CAUSE_NONE = 0,
	FI_RIPSTOP_CAUSE_TRUNCATED = 1,	      /* FI_ETRUNC */
	FI_RIPSTOP_CAUSE_CANCELED = 2,	      /* FI_ECANCELED */
	FI_RIPSTOP_CAUSE_NO_MESSAGE = 3,      /* FI_ENOMSG: a peek found nothing */
	FI_RIPSTOP_CAUSE_UNKNOWN_SOURCE = 4,  /* FI_EADDRNOTAVAIL: see FI_SOURCE_ERR */
	FI_RIPSTOP_CAUSE_PEER_CLOSED = 5,     /* FI_ESHUTDOWN: it closed its endpoint */
	FI_RIPSTOP_CAUSE_PEER_DIED = 6,	      /* FI_ECONNRESET: its process is gone */
	FI_RIPSTOP_CAUSE_PEER_TIMED_OUT = 7,  /* FI_EHOSTUNREACH: no path for the peer timeout */
	FI_RIPSTOP_CAUSE_PEER_REFUSED = 8,    /* FI_ECONNREFUSED: nobody there, or turned away */
	FI_RIPSTOP_CAUSE_PEER_REMOVED = 9,    /* FI_ECANCELED: fi_av_remove() or fi_shutdown() */
	FI_RIPSTOP_CAUSE_PROTOCOL = 10,	      /* FI_EIO: the peer broke the wire protocol */
	FI_RIPSTOP_CAUSE_BAD_KEY = 11,	      /* FI_EKEYREJECTED: no such key in that domain */
	FI_RIPSTOP_CAUSE_WRONG_ENDPOINT = 12, /* FI_EACCES: the region is not open to this peer */
	FI_RIPSTOP_CAUSE_NO_RIGHT = 13,	      /* FI_EACCES */
	FI_RIPSTOP_CAUSE_OUT_OF_RANGE = 14,   /* FI_EACCES */
	FI_RIPSTOP_CAUSE_MISALIGNED = 15,     /* FI_EINVAL: an atomic's target */
	FI_RIPSTOP_CAUSE_NOT_DURABLE = 16,    /* FI_EIO: a commit that could not be made durable */
	FI_RIPSTOP_CAUSE_NO_RECEIVER = 17,    /* FI_EOPNOTSUPP: the peer takes no such operation */
	FI_RIPSTOP_CAUSE_NO_MEMORY = 18,      /* FI_ENOMEM */
	FI_RIPSTOP_CAUSE_BAD_BUFFER = 19,     /* FI_EFAULT: a buffer that is not mapped */
	FI_RIPSTOP_CAUSE_NOT_INSERTED = 20,   /* into an address vector: err says why */
};

/*
 * Set in the flags of a receive's completion if its message invalidated a window. The entry's
 * data field then holds that window's key.
 */
#define FI_RIPSTOP_INVALIDATED (1ULL << 60)

/* fi_open_ops(&domain->fid, FI_RIPSTOP_OPS_MR, 0, (void **)&ops, NULL) */
#define FI_RIPSTOP_OPS_MR "ripstop_mr"

struct fi_ripstop_ops_mr {
	size_t size;

	/*
	 * Grants @len bytes of @region, from its byte @offset, under a key that the provider picks:
	 * fi_mr_key(*window). @access is FI_REMOTE_READ, FI_REMOTE_WRITE or both. Peers address the
	 * window from 0, or by virtual address under FI_MR_VIRT_ADDR. Close it with fi_close();
	 * until then, closing @region gives -FI_EBUSY.
	 *
	 * Returns -FI_EINVAL for a range outside @region or if @region is itself a window, and
	 * -FI_EACCES for a right that @region lacks.
	 */
	int (*window_open)(struct fid_mr *region, uint64_t offset, size_t len, uint64_t access,
			   struct fid_mr **window, void *context);

	/*
	 * Revokes the key of a region or window. Once this returns, no peer touches the memory
	 * through that key. A region's windows keep their own keys.
	 */
	int (*invalidate)(struct fid_mr *mr);

	/*
	 * Revokes the key, if it is still valid, and gives the region or window a new one that the
	 * provider picks. It is stored in *@key, and fi_mr_key() returns it from then on.
	 */
	int (*rekey)(struct fid_mr *mr, uint64_t *key);

	/*
	 * As fi_sendmsg() and fi_tsendmsg(), and the message invalidates the receiver's window @key
	 * when it arrives, after this endpoint's earlier reads and writes at that peer have
	 * finished; it does not wait for earlier sends.
	 * The key travels in place of CQ data, so FI_REMOTE_CQ_DATA is refused with -FI_EBADFLAGS.
	 * If @key is no valid window, the message is not delivered and the send ends in an error
	 * with FI_RIPSTOP_CAUSE_BAD_KEY.
	 */
	ssize_t (*send_invalidate)(struct fid_ep *ep, const struct fi_msg *msg, uint64_t key,
				   uint64_t flags);
	ssize_t (*tsend_invalidate)(struct fid_ep *ep, const struct fi_msg_tagged *msg,
				    uint64_t key, uint64_t flags);
};

/*
 * For fi_setopt() and fi_getopt() at level FI_OPT_ENDPOINT: a uint64_t of milliseconds, from 1 to
 * those of 365 days, that takes the place of FI_RIPSTOP_PEER_TIMEOUT for one endpoint. It may be
 * set at any time. Negative options are a provider's own.
 */
#define FI_OPT_RIPSTOP_PEER_TIMEOUT_MS (-(0x525 << 16))

enum fi_ripstop_path_state {
	FI_RIPSTOP_PATH_ACTIVE = 1,	/* it carries its share */
	FI_RIPSTOP_PATH_STANDBY = 2,	/* it works, and takes over if the active ones fail */
	FI_RIPSTOP_PATH_CONNECTING = 3, /* it is being called or tested */
	FI_RIPSTOP_PATH_DOWN = 4,
	FI_RIPSTOP_PATH_DRAINED = 5, /* by `ripstop drain`, at either end */
	FI_RIPSTOP_PATH_PARKED = 6,  /* closed while idle, to spare a descriptor */
};

#define FI_RIPSTOP_TEXT_SIZE 64

/* One way to one peer. Later versions add fields only at the end, and 0 stands for unknown. */
struct fi_ripstop_path {
	fi_addr_t peer; /* 0 on a connected endpoint; FI_ADDR_NOTAVAIL if it is not in the AV */
	uint32_t state; /* an enum fi_ripstop_path_state */
	char link[12];	/* "self", or a name that FI_RIPSTOP_LINKS takes */

	/* Empty within a host. The first two are also empty where the kernel's routes decide. */
	char device[FI_RIPSTOP_TEXT_SIZE];
	char local[FI_RIPSTOP_TEXT_SIZE];
	char remote[FI_RIPSTOP_TEXT_SIZE];

	/* Bytes, counted on across reconnections. On a network they include headers. */
	uint64_t sent;
	uint64_t received;

	/* These are the peer's, and the same on each of its paths. */
	uint64_t failovers; /* paths that broke and were made good */
	uint64_t replayed;  /* frames and pieces that were sent again */
};

/* fi_open_ops(&ep->fid, FI_RIPSTOP_OPS_EP, 0, (void **)&ops, NULL) */
#define FI_RIPSTOP_OPS_EP "ripstop_ep"

struct fi_ripstop_ops_ep {
	size_t size;

	/*
	 * Fills in up to @count of the endpoint's paths, and returns how many it has, which may be
	 * more. Pass sizeof(*paths) as @path_size: a provider of another version then leaves out
	 * the fields that the program does not know, and zeroes those that it does not know itself.
	 */
	ssize_t (*query_paths)(struct fid_ep *ep, struct fi_ripstop_path *paths, size_t count,
			       size_t path_size);
};

#ifdef __cplusplus
}
#endif

#endif
