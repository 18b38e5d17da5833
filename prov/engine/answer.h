/* answer.h: waiting inside a read for the answer to a lone send. */
#ifndef RS_ENGINE_ANSWER_H
#define RS_ENGINE_ANSWER_H

#include "engine/engine.h"
#include "xfer/completions.h"

/* Under the lock, after a round of progress. It may make more rounds, and leaves no task. */
void rs_answer_await(struct rs_engine *engine, struct rs_completions *completions);

#endif
