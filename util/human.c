/* human.c: choosing a unit for a quantity. */
#include "human.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"

#define UNITS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static struct rs_human scale(double value, double step, const char *const *units)
{
	struct rs_human human;

	for (; value >= step - 0.5 && units[1]; units++)
		value /= step;
	snprintf(human.text, sizeof(human.text), value < 999.5 ? "%.3g%s" : "%.0f%s", value,
		 *units);
	return human;
}

struct rs_human rs_human_size(uint64_t bytes)
{
	return scale((double)bytes, 1024, UNITS(" B", " KiB", " MiB", " GiB", " TiB", " PiB"));
}

struct rs_human rs_human_count(double count)
{
	return scale(count, 1000, UNITS("", " k", " M", " G", " T"));
}

struct rs_human rs_human_bandwidth(double bytes_a_second)
{
	return scale(bytes_a_second, 1000, UNITS(" B/s", " kB/s", " MB/s", " GB/s", " TB/s"));
}

struct rs_human rs_human_speed(uint64_t bits_a_second)
{
	return scale((double)bits_a_second, 1000,
		     UNITS(" bit/s", " kbit/s", " Mbit/s", " Gbit/s", " Tbit/s"));
}

static struct rs_human in_two(uint64_t count, uint64_t step, const char *large, const char *small)
{
	struct rs_human human;

	snprintf(human.text, sizeof(human.text), "%" PRIu64 " %s %" PRIu64 " %s", count / step,
		 large, count % step, small);
	return human;
}

struct rs_human rs_human_duration(uint64_t nanoseconds)
{
	uint64_t seconds = nanoseconds / RS_SECOND, minutes = seconds / 60, hours = minutes / 60;

	if (hours >= 24)
		return in_two(hours, 24, "d", "h");
	if (hours)
		return in_two(minutes, 60, "h", "min");
	if (minutes)
		return in_two(seconds, 60, "min", "s");
	return scale((double)nanoseconds, 1000, UNITS(" ns", " us", " ms", " s"));
}
