# table.awk: prints lines of "HOSTS TRANSPORT COLUMN VALUE", sorted by value, as a table of medians.
# `columns` lists NAME=TITLE and `rows` lists "HOSTS TRANSPORT=TITLE", both separated by "|".

function median(key, n)
{
	n = count[key]
	return (sample[key, int((n + 1) / 2)] + sample[key, int(n / 2) + 1]) / 2
}

function figure(value)
{
	return sprintf(value >= 100 ? "%.0f" : value >= 10 ? "%.1f" : value >= 1 ? "%.2f" : "%.3f", value)
}

# Some awks count the two bytes of a µ as two characters.
function width(text)
{
	gsub(/µ/, "u", text)
	return length(text)
}

function print_line(label, cells, c, room)
{
	printf "| %-33s |", label
	for (c = 1; c <= column_count; c++) {
		room = width(title[c]) - width(cells[c])
		printf " %" (room > 0 ? room : "") "s%s |", "", cells[c]
	}
	print ""
}

function print_ratios(place, c, cells, any)
{
	for (c = 1; c <= column_count; c++) {
		cells[c] = "-"
		if ((place, c) in ours && (place, c) in best) {
			cells[c] = sprintf("%.2f", ours[place, c] / best[place, c])
			any = 1
		}
	}
	if (any)
		print_line(place_title[place] ": ratio to the best peer", cells)
}

function print_row(place, transport, label, c, key, value, cells)
{
	for (c = 1; c <= column_count; c++) {
		key = place SUBSEP transport SUBSEP name[c]
		cells[c] = "-"
		if (!(key in count))
			continue
		value = median(key)
		cells[c] = figure(value)
		if (transport == "ripstop")
			ours[place, c] = value
		else if (!((place, c) in best) || (title[c] ~ /\/s$/) == (value > best[place, c]))
			best[place, c] = value
	}
	print_line(place_title[place] ": " label, cells)
}

{
	sample[$1, $2, $3, ++count[$1, $2, $3]] = $4
}

END {
	place_title["one"] = "one host"
	place_title["two"] = "two hosts"
	column_count = split(columns, list, "|")
	for (c = 1; c <= column_count; c++) {
		split(list[c], pair, "=")
		name[c] = pair[1]
		title[c] = pair[2]
		rule[c] = sprintf("%" width(title[c]) "s", ":")
		gsub(/ /, "-", rule[c])
	}
	print_line("", title)
	print_line("---", rule)
	row_count = split(rows, list, "|")
	for (r = 1; r <= row_count; r++) {
		split(list[r], pair, "=")
		split(pair[1], row, " ")
		print_row(row[1], row[2], pair[2])
		if (index(list[r + 1], row[1]) != 1)
			print_ratios(row[1])
	}
}
