# plot.awk: draws the sweep's tables, as table.awk prints them, in SVG. Each table is a row of
# panels, with one for each place. Sizes and times have logarithmic axes.

BEGIN {
	FS = " *\\| *"
	WIDTH = 350
	HEIGHT = 230
	LEFT = 56
	TOP = 52
	BOTTOM = 34
	# Dashes as well as colours tell the peers apart.
	style["Ripstop"] = "stroke='#d55e00' stroke-width='2.5'"
	style["UCX"] = "stroke='#0072b2' stroke-dasharray='6 2'"
	style["tcp"] = "stroke='#009e73' stroke-dasharray='2 2'"
	style["btl/sm"] = style["btl/tcp"] = "stroke='#555'"
}

function log2(value)
{
	return log(value) / log(2)
}

function floor(value)
{
	return int(value + 1000) - 1000
}

function size_title(power)
{
	return power >= 20 ? 2 ^ (power - 20) " MiB" : power >= 10 ? 2 ^ (power - 10) " KiB" : 2 ^ power " B"
}

# A header names the measure, and then each place with its first transport.
$2 ~ /^(latency|bandwidth), / {
	tables++
	place = 0
	for (i = 3; i < NF; i++) {
		if (split($i, words, ": ") == 2) {
			title[tables, ++place] = words[1] ": " $2
			$i = words[2]
		}
		panel_of[i] = $i == "ratio" ? "" : tables SUBSEP place
		if (panel_of[i])
			name[panel_of[i], line_of[i] = ++lines[panel_of[i]]] = $i
	}
	if (place > places)
		places = place
}

$2 ~ /^[0-9]+ [KMi]*B$/ {
	x = log2($2 + 0) + ($2 ~ /KiB/ ? 10 : $2 ~ /MiB/ ? 20 : 0)
	for (i = 3; i < NF; i++) {
		p = panel_of[i]
		if (!p || $i + 0 <= 0)
			continue
		y = title[p] ~ /latency/ ? log($i) / log(10) : $i + 0
		point[p, line_of[i]] = point[p, line_of[i]] " " x " " y
		if (!(p in x_low)) {
			x_low[p] = x
			y_low[p] = y_high[p] = y
		}
		x_high[p] = x
		y_low[p] = y < y_low[p] ? y : y_low[p]
		y_high[p] = y > y_high[p] ? y : y_high[p]
	}
}

function across(value)
{
	return (value - x_from) / (x_to - x_from) * WIDTH
}

function down(value)
{
	return (y_to - value) / (y_to - y_from) * HEIGHT
}

function text(x, y, anchor, words)
{
	printf "<text x='%.0f' y='%.0f' text-anchor='%s'>%s</text>\n", x, y, anchor, words
}

function draw_axes(p, is_time, step, value, grid)
{
	x_from = floor(x_low[p] + 0.001)
	x_to = floor(x_high[p] - 0.001) + 1
	x_to += x_to == x_from
	step = 1
	if (!is_time) {
		step = 10 ^ floor(log(y_high[p]) / log(10))
		step /= y_high[p] < 2 * step ? 5 : y_high[p] < 4 * step ? 2 : 1
	}
	y_from = is_time ? floor(y_low[p]) : 0
	y_to = (floor(y_high[p] / step) + 1) * step
	for (value = y_from; value < y_to + step / 2; value += step) {
		grid = grid sprintf("M0 %.0fH%d", down(value), WIDTH)
		text(-6, down(value) + 4, "end", is_time ? 10 ^ value : value)
	}
	for (value = x_from; value <= x_to; value += x_to - x_from > 6 ? 4 : 1) {
		grid = grid sprintf("M%.0f 0V%d", across(value), HEIGHT)
		text(across(value), HEIGHT + 16, "middle", size_title(value))
	}
	printf "<path d='%s' stroke='#ddd'/>\n", grid
}

function draw_line(p, l, count, values, i, path)
{
	count = split(point[p, l], values, " ")
	for (i = 1; i < count; i += 2)
		path = path sprintf("%s%.1f %.1f", i == 1 ? "M" : " ", across(values[i]), down(values[i + 1]))
	printf "<path d='M%d -14h22%s' fill='none' %s/>\n", (l - 1) * 90, path, style[name[p, l]]
	text((l - 1) * 90 + 27, -10, "start", name[p, l])
}

# Ripstop comes first in a table, and is drawn last.
function draw_panel(row, column, p, l)
{
	printf "<g transform='translate(%d %d)'>\n", LEFT + (column - 1) * (LEFT + WIDTH + 10),
		TOP + (row - 1) * (TOP + HEIGHT + BOTTOM)
	printf "<text y='-30' font-size='13' font-weight='bold'>%s</text>\n", title[p]
	draw_axes(p, title[p] ~ /latency/)
	for (l = lines[p]; l; l--)
		draw_line(p, l)
	print "</g>"
}

END {
	size = sprintf("width='%d' height='%d'", places * (LEFT + WIDTH + 10) + 20,
		tables * (TOP + HEIGHT + BOTTOM))
	print "<svg xmlns='http://www.w3.org/2000/svg' " size " font-family='sans-serif' font-size='11'>"
	print "<rect " size " fill='#fff'/>"
	for (t = 1; t <= tables; t++)
		for (place = 1; place <= places; place++)
			if ((t, place) in x_low)
				draw_panel(t, place, t SUBSEP place)
	print "</svg>"
}
