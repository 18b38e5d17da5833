/* load.h: whether the calling thread runs on a core that would otherwise be idle. */
#ifndef RS_ENGINE_LOAD_H
#define RS_ENGINE_LOAD_H

#include <stdbool.h>

/*
 * It sets the whole machine's running threads against the cores that this one may use. So it errs
 * towards false beside other jobs, and is false where it cannot tell.
 */
bool rs_load_spares_a_core(void);

#endif
