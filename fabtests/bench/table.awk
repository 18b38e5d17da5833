# table.awk: prints lines of "HOSTS TRANSPORT COLUMN VALUE", sorted by value, as a table of medians,
# and then the cells where Ripstop is behind its best peer.
# `columns` lists NAME=TITLE and `rows` lists "HOSTS TRANSPORT=TITLE", both separated by "|".
# Many columns that share a `unit` are printed downward. More is better of % and of anything "/s".

function median(key, n)
{
	n = count[key]
	return (sample[key, int((n + 1) / 2)] + sample[key, int(n / 2) + 1]) / 2
}

function figure(value)
{
	return sprintf(value >= 100 ? "%.0f" : value >= 10 ? "%.1f" : value >= 1 ? "%.2f" : "%.3f", value)
}

function more_is_better(c)
{
	return (title[c] unit) ~ /(\/s|%)$/
}

function put(r, c, text)
{
	if (unit)
		cell[c, r] = text
	else
		cell[r, c] = text
}

function add_line(place, label, texts, c)
{
	put(++line_count, 0, unit && (place in headed) ? label : place_title[place] ": " label)
	headed[place]
	for (c = 1; c <= column_count; c++)
		put(line_count, c, c in texts ? texts[c] : "-")
}

function add_row(place, transport, label, c, key, value, texts)
{
	for (c = 1; c <= column_count; c++) {
		key = place SUBSEP transport SUBSEP name[c]
		if (!(key in count))
			continue
		value = median(key)
		texts[c] = figure(value)
		if (transport == "ripstop")
			ours[place, c] = value
		else if (!((place, c) in best) || more_is_better(c) == (value > best[place, c]))
			best[place, c] = value
	}
	add_line(place, label, texts)
}

function list_of_losses(place, margin, list)
{
	return list ? sprintf("- On %s, behind by %s: %s.\n", place_title[place], margin, substr(list, 3)) : ""
}

function add_ratios(place, c, texts, any, ratio, entry, near, far)
{
	for (c = 1; c <= column_count; c++) {
		if (!((place, c) in ours) || !((place, c) in best) || !best[place, c])
			continue
		texts[c] = sprintf("%.2f", ours[place, c] / best[place, c])
		ratio = texts[c] + 0
		entry = "; " title[c] " (" texts[c] ")"
		if (more_is_better(c) ? ratio * 1.1 < 1 : ratio > 1.1)
			far = far entry
		else if (more_is_better(c) ? ratio < 1 : ratio > 1)
			near = near entry
		any = 1
	}
	if (any)
		add_line(place, unit ? "ratio" : "ratio to the best peer", texts)
	losses = losses list_of_losses(place, "more than 1.1 times", far)
	losses = losses list_of_losses(place, "1.1 times or less", near)
}

# Some awks count the two bytes of a µ as two characters.
function width(text)
{
	gsub(/µ/, "u", text)
	return length(text)
}

function fill(character, size, text)
{
	while (size-- > 0)
		text = text character
	return text
}

function print_cells(last_y, last_x, y, x, widest, gap, rule)
{
	for (y = 0; y <= last_y; y++)
		for (x = 0; x <= last_x; x++)
			if (width(cell[y, x]) > widest[x])
				widest[x] = width(cell[y, x])
	for (y = 0; y <= last_y; y++) {
		for (x = 0; x <= last_x; x++) {
			gap = fill(" ", widest[x] - width(cell[y, x]))
			printf "| %s ", x ? gap cell[y, x] : cell[y, x] gap
			rule = rule "| " fill("-", widest[x] - 1) (x ? ": " : "- ")
		}
		print y ? "|" : "|\n" rule "|"
	}
}

{
	sample[$1, $2, $3, ++count[$1, $2, $3]] = $4
}

END {
	place_title["one"] = "one host"
	place_title["two"] = "two hosts"
	put(0, 0, unit)
	column_count = split(columns, list, "|")
	for (c = 1; c <= column_count; c++) {
		split(list[c], pair, "=")
		name[c] = pair[1]
		put(0, c, title[c] = pair[2])
	}
	row_count = split(rows, list, "|")
	for (r = 1; r <= row_count; r++) {
		split(list[r], pair, "=")
		split(pair[1], row, " ")
		add_row(row[1], row[2], pair[2])
		if (index(list[r + 1], row[1]) != 1)
			add_ratios(row[1])
	}
	print_cells(unit ? column_count : line_count, unit ? line_count : column_count)
	if (losses)
		printf "\n%s", losses
}
