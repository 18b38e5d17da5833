/* pending.c: what each process waits for and what it holds, and then what that suggests. */
#include <inttypes.h>
#include <stdio.h>

#include "grid.h"
#include "text.h"
#include "watch/item.h"
#include "watch/views.h"

#define ROW_LIMIT 20
/* Of the rows that fit, so many are the last: a rank is likely stuck in its newest call. */
#define LAST_ROWS 5

struct row {
	const struct rs_item *item; /* the oldest */
	size_t count;
};

static bool are_alike(const struct rs_item *a, const struct rs_item *b)
{
	return !strcmp(a->what, b->what) && !strcmp(a->peer.text, b->peer.text) &&
	       !strcmp(a->tag, b->tag) && !strcmp(a->communicator.text, b->communicator.text) &&
	       rs_json_get_number(a->json, "bytes") == rs_json_get_number(b->json, "bytes");
}

static void add_row(struct rs_grid *grid, const struct row *row, bool mpi)
{
	const struct rs_item *item = row->item;
	const char *state = rs_json_get_text(item->json, "peer_state");
	bool sized = json_object_get(item->json, "bytes") &&
		     !rs_json_get_flag(json_object_get(item->json, "mpi"), "receipt");

	rs_grid_add(grid, item->role == RS_ITEM_MESSAGE ? RS_TONE_WARNING : RS_TONE_PLAIN, "%s",
		    item->what);
	if (!*state || !strcmp(state, "open"))
		rs_grid_add(grid, RS_TONE_PLAIN, "%s", item->peer.text);
	else
		rs_grid_add(grid, rs_words_tone_of(state), "%s (%s)", item->peer.text, state);
	rs_grid_add(grid, RS_TONE_PLAIN, "%s", item->tag);
	if (mpi)
		rs_grid_add(grid, RS_TONE_PLAIN, "%s", item->communicator.text);
	rs_grid_add(grid, RS_TONE_PLAIN, "%s",
		    sized ? rs_human_size(rs_json_get_number(item->json, "bytes")).text : "");
	rs_grid_add(grid, RS_TONE_PLAIN, "%s", rs_human_duration(item->age).text);
	rs_grid_add(grid, RS_TONE_PLAIN, "%zu", row->count);
}

static void print_rows(const struct row *rows, size_t count, bool mpi, bool all)
{
	struct rs_grid *grid = rs_grid_open(mpi ? "PENDING|PEER|TAG|COMMUNICATOR|>SIZE|>AGE|>COUNT"
						: "PENDING|PEER|TAG|>SIZE|>AGE|>COUNT");
	size_t left_out = all || count <= ROW_LIMIT + 1 ? 0 : count - ROW_LIMIT;

	for (size_t i = 0; i < count; i++) {
		if (left_out && i == ROW_LIMIT - LAST_ROWS) {
			rs_grid_add(grid, RS_TONE_FAINT, "(%zu more: --all)", left_out);
			rs_grid_end_row(grid);
			i += left_out;
		}
		add_row(grid, &rows[i], mpi);
	}
	rs_grid_print(grid, 2);
}

static void print_depths(const json_t *process)
{
	uint64_t receives = 0, messages = 0;
	bool capped = false;

	rs_json_each(endpoint, process, "endpoints") {
		receives += rs_json_get_number(endpoint, "posted_receives");
		messages += rs_json_get_number(endpoint, "unexpected_messages");
		capped |= rs_json_get_flag(endpoint, "depths_capped");
	}
	rs_screen_line(RS_TONE_FAINT,
		       "  Of long queues only the ends are listed: receives %" PRIu64
		       ", messages %" PRIu64 "%s.",
		       receives, messages, capped ? ", or more" : "");
}

static void print_items(const json_t *process, bool all)
{
	size_t count, row_count = 0;
	struct rs_item *items = rs_item_list(process, &count);
	struct row *rows = rs_allocate(count + 1, sizeof(*rows));

	for (size_t i = 0; i < count; i++) {
		if (!i || !are_alike(&items[i - 1], &items[i]))
			rows[row_count++].item = &items[i];
		rows[row_count - 1].count++;
	}
	if (count)
		print_rows(rows, row_count, json_object_get(process, "mpi"), all);
	else if (rs_census_has_answered(process))
		rs_screen_line(RS_TONE_FAINT, "  nothing is pending");
	if (rs_json_get_flag(process, "truncated"))
		print_depths(process);
	free(rows);
	free(items);
}

void rs_view_pending(const json_t *census, bool all)
{
	size_t keeping_to_themselves = 0;

	rs_json_each(process, census, "processes") {
		rs_words_print_process(process);
		print_items(process, all);
		putchar('\n');
		keeping_to_themselves +=
			rs_items_have("mpich intel", ' ', rs_json_get_text(process, "mpi")) &&
			!rs_json_get_number(json_object_get(process, "totals"), "shm_sent_bytes");
	}
	if (json_array_size(json_object_get(census, "findings")))
		rs_screen_line(RS_TONE_HEADING, "Likely causes");
	else if (json_array_size(json_object_get(census, "processes")))
		rs_screen_line(RS_TONE_PLAIN, "No cause shows on this host. If a rank waits for "
					      "one elsewhere, ask there.");
	rs_json_each(finding, census, "findings")
		rs_screen_line(RS_TONE_WARNING, "  %s.", rs_json_get_text(finding, "text"));
	if (keeping_to_themselves > 1) {
		rs_screen_line(RS_TONE_PLAIN, "This MPI carries messages within a host itself. To "
					      "see those too, start the job");
		rs_screen_line(
			RS_TONE_PLAIN,
			"with MPIR_CVAR_NOLOCAL=1 (MPICH) or I_MPI_FABRICS=ofi (Intel MPI).");
	}
	rs_words_print_absences(census);
}
