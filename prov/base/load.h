/* load.h: whether the machine has a core for each of its running threads. */
#ifndef RS_BASE_LOAD_H
#define RS_BASE_LOAD_H

#include <stdbool.h>

/*
 * Whether the calling thread runs on a core that would otherwise be idle.
 *
 * It sets the whole machine's running threads against the cores that this one may use. So it errs
 * towards false beside other jobs, and is false where it cannot tell.
 */
bool rs_load_spares_a_core(void);

#endif
