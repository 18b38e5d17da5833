/* gauge.h: what the calling process has used so far. */
#ifndef RS_SCALE_GAUGE_H
#define RS_SCALE_GAUGE_H

#include <stddef.h>
#include <stdint.h>

double rs_gauge_now(void);

/* Bytes that malloc() has handed out, with its own headers. */
int64_t rs_gauge_heap(void);

/* Bytes of the shm link's rings and their headers that are in memory, whoever touched them. */
int64_t rs_gauge_rings(void);
/* The same for the shelves that this process writes. */
int64_t rs_gauge_shelves(void);

int64_t rs_gauge_page_tables(void);
int64_t rs_gauge_descriptors(void);

/* These two count all threads. */
double rs_gauge_processor_seconds(void);
int64_t rs_gauge_wake_ups(void);

/* TCP connections that were dialled in this network namespace. */
int64_t rs_gauge_calls(void);

/* Sorts @values. */
double rs_gauge_median(double *values, size_t count);

/* Prints "NAME VALUE", for the scripts. */
void rs_gauge_print(const char *name, double value);

#endif
