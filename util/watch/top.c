/* top.c: `ripstop top`: traffic on each rail and peer, and faults, live in the terminal. */
#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <inttypes.h>
#include <locale.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#include "base/clock.h"
#include "options.h"
#include "text.h"
#include "watch/commands.h"
#include "watch/meter.h"

#define SHORTEST_INTERVAL (100 * RS_MILLISECOND)
#define FIRST_INTERVAL (300 * RS_MILLISECOND)
#define ANSWER_TIMEOUT RS_SECOND
#define EVENT_ROWS 8
#define REST 0 /* as a cell's width: to the end of the line */

struct view {
	struct rs_meter meter;
	uint64_t interval;
	size_t first_peer, peer_rows;
	int row, column;
	bool coloured;
};

static attr_t attributes_of(const struct view *view, enum rs_tone tone)
{
	if (tone == RS_TONE_HEADING || tone == RS_TONE_FAINT)
		return tone == RS_TONE_HEADING ? A_BOLD : A_DIM;
	return (view->coloured ? COLOR_PAIR(tone) : A_NORMAL) |
	       (tone == RS_TONE_BAD ? A_BOLD : A_NORMAL);
}

/* Fills the next cell, to the right if @width is negative. What does not fit is cut off. */
static RS_PRINTF(4) void put(struct view *view, int width, enum rs_tone tone, const char *format,
			     ...)
{
	int end = width && view->column + abs(width) < COLS ? view->column + abs(width) : COLS;
	int at = view->column;
	char *escaped;
	wchar_t *characters;
	va_list arguments;

	va_start(arguments, format);
	escaped = rs_screen_format(format, arguments);
	va_end(arguments);
	characters = rs_allocate(strlen(escaped) + 1, sizeof(*characters));
	mbstowcs(characters, escaped, strlen(escaped));
	if (width < 0 && (int)rs_screen_width(escaped) < -width)
		at += -width - (int)rs_screen_width(escaped);
	attrset(attributes_of(view, tone));
	for (const wchar_t *next = characters; *next && at + wcwidth(*next) <= end;
	     at += wcwidth(*next++))
		mvaddnwstr(view->row, at, next, 1);
	view->column = width ? end + 1 : at;
	free(characters);
	free(escaped);
}

static void end_line(struct view *view)
{
	view->row++;
	view->column = 0;
}

/* Each of @widths is a heading's, and the last is REST. */
static void put_headings(struct view *view, const int *widths, const char *const *headings)
{
	do
		put(view, *widths, RS_TONE_HEADING, "%s", *headings++);
	while (*widths++);
	end_line(view);
}

static void put_rate(struct view *view, int width, double rate)
{
	put(view, width, rate >= 1 ? RS_TONE_PLAIN : RS_TONE_FAINT, "%s",
	    view->meter.has_rates ? rs_human_bandwidth(rate).text : "-");
}

static void draw_title(struct view *view)
{
	const json_t *census = view->meter.census;
	size_t count = json_array_size(json_object_get(census, "processes"));
	uint64_t hidden = rs_json_get_number(census, "hidden_processes");

	put(view, REST, RS_TONE_HEADING, "ripstop top");
	put(view, REST, RS_TONE_PLAIN, " on %s: %zu process%s", rs_json_get_text(census, "host"),
	    count, count == 1 ? "" : "es");
	if (hidden)
		put(view, REST, RS_TONE_PLAIN, " (and %" PRIu64 " of others)", hidden);
	put(view, REST, RS_TONE_FAINT, ", every %s; q quits",
	    rs_human_duration(view->interval).text);
	end_line(view);
	end_line(view);
}

static void draw_rails(struct view *view)
{
	static const int widths[] = { 15, 12, -10, -10, 1, REST };
	const struct rs_meter *meter = &view->meter;

	put_headings(view, widths, (const char *[]){ "RAIL", "STATE", "OUT", "IN", "", "PATHS" });
	for (size_t i = 0; i < meter->rail_count && view->row < LINES / 2; i++) {
		const struct rs_meter_rail *rail = &meter->rails[i];

		put(view, widths[0], RS_TONE_PLAIN, "%s", rail->name);
		put(view, widths[1], rs_words_tone_of(rail->state), "%s", rail->state);
		put_rate(view, widths[2], rail->flow.out);
		put_rate(view, widths[3], rail->flow.in);
		put(view, widths[4], RS_TONE_PLAIN, "%s", "");
		if (*rail->state)
			put(view, REST, RS_TONE_PLAIN, "%" PRIu64 " active", rail->active);
		if (rail->standby)
			put(view, REST, RS_TONE_PLAIN, ", %" PRIu64 " standby", rail->standby);
		if (rail->down)
			put(view, REST, RS_TONE_BAD, ", %" PRIu64 " down", rail->down);
		end_line(view);
	}
	end_line(view);
}

static void put_paths(struct view *view, const json_t *peer)
{
	if (!rs_json_is(peer, "state", "open")) {
		const char *state = rs_json_get_text(peer, "state");

		put(view, REST, rs_words_tone_of(state), "%s ", state);
	}
	if (rs_json_get_flag(peer, "out_of_credit"))
		put(view, REST, RS_TONE_BAD, "no credit ");
	rs_json_each(path, peer, "paths") {
		const char *state = rs_json_get_text(path, "state");
		const char *name = rs_json_get_text(
			path, json_object_get(path, "interface") ? "interface" : "link");

		put(view, REST, rs_words_tone_of(state), "%s%s", name,
		    rs_json_is(path, "link", "verbs") ? "/rdma" : "");
		put(view, REST, rs_words_tone_of(state),
		    rs_json_is(path, "state", "active") ? " " : "(%s) ", state);
	}
}

static void draw_peer(struct view *view, const int *widths, const struct rs_meter_peer *row)
{
	put(view, widths[0], RS_TONE_PLAIN, "%" PRIu64, rs_json_get_number(row->process, "pid"));
	put(view, widths[1], RS_TONE_PLAIN, "%s", rs_json_get_text(row->process, "command"));
	if (json_object_get(row->process, "rank"))
		put(view, widths[2], RS_TONE_PLAIN, "%" PRIu64,
		    rs_json_get_number(row->process, "rank"));
	else
		put(view, widths[2], RS_TONE_FAINT, "-");
	if (!rs_census_has_answered(row->process)) {
		put(view, REST, RS_TONE_BAD, "%s", rs_json_get_text(row->process, "why"));
	} else if (!row->peer) {
		put(view, REST, RS_TONE_FAINT, "none");
	} else {
		put(view, widths[3], RS_TONE_PLAIN, "%s",
		    rs_words_name_peer(row->peer, "rank", "id").text);
		put_rate(view, widths[4], row->flow.out);
		put_rate(view, widths[5], row->flow.in);
		put_paths(view, row->peer);
	}
	end_line(view);
}

static void draw_peers(struct view *view, int end_row)
{
	static const int widths[] = { -7, 10, -4, 13, -9, -9, REST };
	size_t count = view->meter.peer_count;
	size_t rows = end_row > view->row + 3 ? end_row - view->row - 2 : 1;

	if (!count) {
		put(view, REST, RS_TONE_PLAIN,
		    "No process uses Ripstop here. One that starts will show.");
		end_line(view);
		return;
	}
	put_headings(view, widths,
		     (const char *[]){ "PID", "COMMAND", "RANK", "PEER", "OUT", "IN", "PATHS" });
	view->peer_rows = rows = rs_min(rows, count);
	view->first_peer = rs_min(view->first_peer, count - rows);
	for (size_t i = view->first_peer; i < view->first_peer + rows; i++)
		draw_peer(view, widths, &view->meter.peers[i]);
	if (rows < count)
		put(view, REST, RS_TONE_FAINT, "%zu to %zu of %zu; the arrow and page keys scroll",
		    view->first_peer + 1, view->first_peer + rows, count);
	end_line(view);
}

static void draw_events(struct view *view)
{
	size_t count = json_array_size(view->meter.events);

	put(view, REST, RS_TONE_HEADING, "EVENTS, the newest first");
	end_line(view);
	if (!count)
		put(view, REST, RS_TONE_FAINT, "none so far");
	for (; count && view->row < LINES; end_line(view)) {
		const json_t *event = json_array_get(view->meter.events, --count);
		enum rs_tone tone;
		char *text = rs_words_describe_event(event, &tone);

		put(view, REST, RS_TONE_FAINT, "%s  ", rs_words_time_of(event).text);
		if (rs_json_is(event, "kind", "path_failed"))
			put(view, REST, tone, "%s: ", rs_json_get_text(event, "by"));
		put(view, REST, tone, "%s", text);
		free(text);
	}
}

static void draw(struct view *view)
{
	size_t events = rs_max(json_array_size(view->meter.events), 1);

	erase();
	view->row = view->column = 0;
	draw_title(view);
	draw_rails(view);
	draw_peers(view, LINES - 1 - (int)rs_min(events, rs_min(EVENT_ROWS, LINES / 4)));
	draw_events(view);
	refresh();
}

/* Returns false to quit. */
static bool take_key(struct view *view, int key)
{
	size_t step = key == KEY_UP || key == KEY_DOWN ? 1 : view->peer_rows;

	if (key == KEY_UP || key == KEY_PPAGE)
		view->first_peer -= rs_min(step, view->first_peer);
	else if (key == KEY_DOWN || key == KEY_NPAGE)
		view->first_peer += step;
	return key != 'q' && key != 'Q';
}

/* Under nohup a terminal that has gone sends no signal, and every read returns at once. */
static bool has_hung_up(void)
{
	struct pollfd input = { .fd = STDIN_FILENO };

	return poll(&input, 1, 0) > 0;
}

static void watch(struct view *view, const struct rs_question *question)
{
	uint64_t due = 0;

	do {
		if (rs_clock_now() >= due) {
			rs_meter_update(&view->meter, question);
			due = rs_clock_now() + (view->meter.has_rates
							? view->interval
							: rs_min(view->interval, FIRST_INTERVAL));
		}
		draw(view);
		timeout((int)(rs_min(due - rs_min(due, rs_clock_now()), 60 * RS_SECOND) /
			      RS_MILLISECOND) +
			1);
	} while (take_key(view, getch()) && !has_hung_up());
}

static void leave_screen(void)
{
	if (!isendwin())
		endwin();
}

static void enter_screen(struct view *view)
{
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		rs_fail(RS_EXIT_USAGE, "top needs a terminal: use `ssh -t`, or `ripstop status`");
	setlocale(LC_CTYPE, "");
	if (!newterm(NULL, stdout, stdin) || !tigetstr("cup")) {
		leave_screen();
		rs_fail(RS_EXIT_FAILED,
			"cannot draw on a terminal of type '%s': set TERM, or use `ripstop status`",
			getenv("TERM") ?: "");
	}
	atexit(leave_screen);
	cbreak();
	noecho();
	keypad(stdscr, TRUE);
	curs_set(0);
	view->coloured = !*(getenv("NO_COLOR") ?: "") && has_colors() && start_color() == OK &&
			 use_default_colors() == OK;
	init_pair(RS_TONE_GOOD, COLOR_GREEN, -1);
	init_pair(RS_TONE_WARNING, COLOR_YELLOW, -1);
	init_pair(RS_TONE_BAD, COLOR_RED, -1);
}

static int run(char **arguments)
{
	const char *interval = "1s";
	const struct rs_option options[] = { { "interval", 'i', .value = &interval }, { 0 } };
	struct rs_question question = { .request = "status" };
	struct view view = { 0 };

	rs_question_read(&question, rs_options_take(&rs_command_top, options, arguments), NULL);
	question.timeout = ANSWER_TIMEOUT;
	view.interval = rs_option_duration("--interval", interval);
	if (view.interval < SHORTEST_INTERVAL)
		rs_usage_error("--interval is '%s', but must be 100ms or more", interval);
	enter_screen(&view);
	watch(&view, &question);
	leave_screen();
	rs_meter_destroy(&view.meter);
	return EXIT_SUCCESS;
}

const struct rs_command rs_command_top = {
	.name = "top",
	.summary = "watch traffic and faults on this host, live",
	.help = "usage: ripstop top [--interval TIME] [PID...]\n"
		"\n"
		"Shows the traffic on each rail and to each peer, and faults as they happen, for\n"
		"your processes on this host, or as root for everybody's. q quits.\n"
		"\n"
		"  -i, --interval TIME  between two readings (default: 1s)\n"
		"\n"
		"For a script, use `ripstop status --json`.\n"
		"\n"
		"Example:\n"
		"  ssh -t node7 ripstop top\n",
	.run = run,
};
