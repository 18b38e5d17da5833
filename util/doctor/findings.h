/* findings.h: what the doctor has found, as the array "findings" that ripstop(1) describes. */
#ifndef RS_UTIL_DOCTOR_FINDINGS_H
#define RS_UTIL_DOCTOR_FINDINGS_H

#include "json.h"

enum rs_severity {
	RS_FINDING_OK,
	RS_FINDING_WARNING, /* a job works, but is slower or less safe than it could be */
	RS_FINDING_ERROR,   /* a job does not work */
};

/* Returns the finding, which @findings owns. All but RS_FINDING_OK must then get a remedy. */
json_t *rs_finding_add(json_t *findings, enum rs_severity severity, const char *check,
		       const char *format, ...) RS_PRINTF(4);
void rs_finding_remedy(json_t *finding, const char *format, ...) RS_PRINTF(2);
void rs_finding_name_host(json_t *finding, const char *host);

/* Adds @found, which are of @host. One that is already there only gains that host. */
void rs_findings_merge(json_t *findings, const json_t *found, const char *host);

size_t rs_findings_count(const json_t *findings, enum rs_severity severity);

/* With a @host_count above 1, each says which hosts it is of. */
void rs_findings_print(const json_t *findings, size_t host_count);

/* "a, b, c and 5 more", from an array of strings, for the caller to free. */
char *rs_findings_list(const json_t *names);

#endif
