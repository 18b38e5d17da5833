/* source.h: where an active or passive endpoint listens, and the address that it shows. */
#ifndef RS_OFI_SOURCE_H
#define RS_OFI_SOURCE_H

#include "engine/engine.h"

/* The engine's lock guards it, and every call here is made under that lock. */
struct rs_source {
	struct rs_engine *engine;
	struct rs_hub *hub;
	uint32_t format;
	struct rs_listen listen;
	bool linked, started;
	/* A connected endpoint listens on a port of its own, whatever address it was given. */
	bool borrows;
	struct rs_name borrowed;
};

/* The key of an endpoint made from @info. It is not set if @info has none. */
void rs_source_auth_key(const struct fi_info *info, struct rs_auth_key *auth_key);

/* For a hub that has no link yet. @defaults is the domain's info, or NULL. */
void rs_source_init(struct rs_source *source, struct rs_engine *engine, struct rs_hub *hub,
		    const struct fi_info *info, const struct fi_info *defaults);

/* Listens at @address, or anywhere if that is NULL. Returns -FI_EOPBADSTATE once started. */
int rs_source_bind(struct rs_source *source, const void *address, size_t length);

/* For a connected endpoint: listens at @ip, and shows @name. */
int rs_source_borrow(struct rs_source *source, const struct rs_ip *ip, const struct rs_name *name);

int rs_source_start(struct rs_source *source);
void rs_source_name(const struct rs_source *source, struct rs_name *name);

/* The bodies of fi_setname() and fi_getname(). Unlike the rest, they take the lock. */
int rs_source_set(struct rs_source *source, const void *address, size_t length);
int rs_source_get(struct rs_source *source, void *address, size_t *length);

#endif
