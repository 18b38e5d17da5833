/* grid.h: a table whose columns are as wide as their contents. */
#ifndef RS_UTIL_GRID_H
#define RS_UTIL_GRID_H

#include "screen.h"

struct rs_grid;

/*
 * @headings has a '|' between columns, and a '>' before one that is aligned to the right:
 * "PEER|>BYTES|STATE". If all are empty, as in "||", there is no line of headings.
 */
struct rs_grid *rs_grid_open(const char *headings);

/* Fills the next cell, row by row. The text is escaped. */
void rs_grid_add(struct rs_grid *grid, enum rs_tone tone, const char *format, ...) RS_PRINTF(3);

/* Leaves the rest of the row empty, if it was begun. */
void rs_grid_end_row(struct rs_grid *grid);

/* Prints @grid on stdout, each line after @indent spaces, and frees it. */
void rs_grid_print(struct rs_grid *grid, int indent);

#endif
