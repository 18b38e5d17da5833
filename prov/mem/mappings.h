/* mappings.h: the kernel's list of this process's mappings. */
#ifndef RS_MEM_MAPPINGS_H
#define RS_MEM_MAPPINGS_H

#include "base/compiler.h"

struct rs_mapping {
	uintptr_t start, end;
	bool writable;
	bool anonymous; /* private and with no file: only this process can change its pages */
};

/*
 * Visits the mappings that end after @address, in order, for as long as @visit returns true. With
 * no /proc it visits none.
 */
void rs_mappings_visit(uintptr_t address, bool (*visit)(const struct rs_mapping *, void *),
		       void *argument);

#endif
