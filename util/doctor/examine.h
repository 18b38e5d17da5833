/* examine.h: the doctor's checks. Each adds to @findings. */
#ifndef RS_UTIL_DOCTOR_EXAMINE_H
#define RS_UTIL_DOCTOR_EXAMINE_H

#include "doctor/findings.h"
#include "trial/sweep.h"

/*
 * Tries the provider under the libfabric in @file, or the system's if NULL. This process must not
 * have loaded one. Returns the "folder", "libfabric" and "file", or an "error".
 */
json_t *rs_examine_loading(const char *file);

/* Each returns whether Ripstop can be used. Settings come first: bad ones keep it from loading. */
bool rs_examine_settings(json_t *findings, struct rs_settings *settings);
bool rs_examine_provider(json_t *findings);

void rs_examine_mpis(json_t *findings);
void rs_examine_host(json_t *findings, const struct rs_settings *settings);

/* Between two processes of this host. */
void rs_examine_links(json_t *findings, const struct rs_check_plan *plan);

/* Names what is at fault between hosts. Returns the array "rails" that ripstop(1) describes. */
json_t *rs_examine_rails(json_t *findings, const struct rs_roster *roster,
			 const struct rs_sweep *sweep);

/* Names the hosts that differ from the rest. @ends has each member's on one rail, or NULL. */
void rs_examine_oddities(json_t *findings, const struct rs_roster *roster, const char *subnet,
			 const struct rs_end *const *ends);

/* Whether every pair can talk at all, and whether the hosts are set up alike. */
void rs_examine_pairs(json_t *findings, const struct rs_roster *roster,
		      const struct rs_sweep *sweep);

#endif
