/* grid.c: laying out a table. */
#include "grid.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "text.h"

#define GAP 2

struct cell {
	char *text;
	size_t width;
	enum rs_tone tone;
};

struct column {
	size_t width;
	bool right;
};

struct rs_grid {
	struct cell *cells;
	size_t cell_count, cell_room;
	size_t column_count;
	bool headed;
	struct column columns[];
};

struct rs_grid *rs_grid_open(const char *headings)
{
	size_t count = 1;
	struct rs_grid *grid;

	for (const char *at = headings; *at; at++)
		count += *at == '|';
	grid = rs_allocate(1, sizeof(*grid) + count * sizeof(struct column));
	grid->column_count = count;
	grid->headed = headings[strspn(headings, "|>")];
	for (size_t i = 0; i < count; i++) {
		int length;

		grid->columns[i].right = *headings == '>';
		headings += grid->columns[i].right;
		length = (int)strcspn(headings, "|");
		if (grid->headed)
			rs_grid_add(grid, RS_TONE_HEADING, "%.*s", length, headings);
		headings += length + 1;
	}
	return grid;
}

void rs_grid_add(struct rs_grid *grid, enum rs_tone tone, const char *format, ...)
{
	struct column *column = &grid->columns[grid->cell_count % grid->column_count];
	struct cell cell = { .tone = tone };
	va_list arguments;

	va_start(arguments, format);
	cell.text = rs_screen_format(format, arguments);
	va_end(arguments);
	cell.width = rs_screen_width(cell.text);

	column->width = rs_max(column->width, cell.width);
	if (grid->cell_count == grid->cell_room) {
		grid->cell_room = 2 * grid->cell_room + grid->column_count;
		grid->cells = rs_reallocate(grid->cells, grid->cell_room, sizeof(cell));
	}
	grid->cells[grid->cell_count++] = cell;
}

void rs_grid_end_row(struct rs_grid *grid)
{
	while (grid->cell_count % grid->column_count)
		rs_grid_add(grid, RS_TONE_PLAIN, "%s", "");
}

/* Spaces are owed until some text follows, so that no line ends in them. */
static void print_row(const struct rs_grid *grid, const struct cell *cells, size_t owed)
{
	for (size_t i = 0; i < grid->column_count; i++) {
		const struct column *column = &grid->columns[i];
		size_t padding = column->width - cells[i].width;

		owed += column->right ? padding : 0;
		if (*cells[i].text) {
			rs_screen_print(RS_TONE_PLAIN, "%*s", (int)owed, "");
			rs_screen_print(cells[i].tone, "%s", cells[i].text);
			owed = 0;
		}
		owed += (column->right ? 0 : padding) + (column->width ? GAP : 0);
	}
	putchar('\n');
}

void rs_grid_print(struct rs_grid *grid, int indent)
{
	rs_grid_end_row(grid);
	for (size_t i = 0; i < grid->cell_count; i += grid->column_count)
		print_row(grid, grid->cells + i, indent);
	for (size_t i = 0; i < grid->cell_count; i++)
		free(grid->cells[i].text);
	free(grid->cells);
	free(grid);
}
