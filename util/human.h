/* human.h: quantities as people read them, to three figures. */
#ifndef RS_UTIL_HUMAN_H
#define RS_UTIL_HUMAN_H

#include <stdint.h>

/* rs_human_size(n).text lasts to the end of the statement, so it can be an argument of printf(). */
struct rs_human {
	char text[32];
};

struct rs_human rs_human_size(uint64_t bytes);		   /* 512 B, 4 KiB, 1.5 MiB */
struct rs_human rs_human_count(double count);		   /* 950, 1.25 k, 3.4 M */
struct rs_human rs_human_bandwidth(double bytes_a_second); /* 1.25 GB/s */
struct rs_human rs_human_speed(uint64_t bits_a_second);	   /* 25 Gbit/s */
struct rs_human rs_human_duration(uint64_t nanoseconds);   /* 12.5 us, 3 s, 2 min 5 s, 3 h 4 min */

#endif
