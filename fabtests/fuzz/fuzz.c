/* fuzz.c: libFuzzer's entry point, and a main() that replays the corpus where it is not linked. */
#include "fuzz.h"

#include <limits.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>

#define GOAL_LIMIT 32
#define WAYS 8

static const uint8_t *next;
static size_t left;
static size_t way;
/* libFuzzer keeps an input for each entry, so that no goal hangs on a single one. */
static uint8_t reached[GOAL_LIMIT][WAYS] __attribute__((section("__libfuzzer_extra_counters")));
static volatile uint64_t sink;

void __wrap_rs_log_user(const char *format, ...) RS_PRINTF(1);

void __wrap_rs_log_user(const char *format, ...)
{
	char line[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	fuzz_check(!strchr(line, '\n'), "a message has two lines: %s", line);
}

void fuzz_fail(const char *format, ...)
{
	va_list arguments;

	fputs("# FAILED: ", stderr);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
	abort();
}

void fuzz_reach(bool condition, const char *goal)
{
	for (size_t i = 0; condition && fuzz_goals[i]; i++)
		reached[i][way] |= !strcmp(fuzz_goals[i], goal);
}

size_t fuzz_left(void)
{
	return left;
}

uint8_t fuzz_byte(void)
{
	if (!left)
		return 0;
	left--;
	return *next++;
}

void fuzz_fill(void *bytes, size_t length)
{
	size_t taken = rs_min(length, left);

	memset(bytes, 0, length);
	if (!taken)
		return;
	memcpy(bytes, next, taken);
	next += taken;
	left -= taken;
}

uint64_t fuzz_number(void)
{
	uint64_t number = fuzz_byte();

	if (number < 128)
		return number;
	if (number < 176)
		return (number - 128) << 8 | fuzz_byte();
	if (number < 208)
		return UINT64_C(2) << 2 * (number - 176);
	if (number < 224)
		return (number - 207) * 8192;
	if (number < 248)
		return 223 - number;
	fuzz_fill(&number, sizeof(number));
	return number;
}

void *fuzz_block(size_t limit, size_t *length)
{
	size_t wanted = fuzz_number() % (limit + 1);
	void *block;

	*length = rs_min(wanted, left);
	block = malloc(*length ?: 1);
	fuzz_fill(block, *length);
	return block;
}

void fuzz_touch(const void *bytes, size_t length)
{
	static uint8_t copy[4096];

	for (size_t at = 0; at < length; at += sizeof(copy)) {
		memcpy(copy, (const char *)bytes + at, rs_min(sizeof(copy), length - at));
		sink = copy[length % sizeof(copy)];
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_check(sodium_init() >= 0, "libsodium cannot start");
	next = data;
	left = size;
	way = size % WAYS;
	fuzz_run();
	return 0;
}

/* A corpus has one input on each line, in base64. Returns their number. */
static size_t replay(const char *path)
{
	FILE *file = fopen(path, "re");
	size_t room = 0, count = 0, size;
	char *line = NULL;
	ssize_t length;

	fuzz_check(file, "%s cannot be read", path);
	while ((length = getline(&line, &room, file)) > 0) {
		uint8_t *data = malloc(length);

		fuzz_check(!sodium_base642bin(data, length, line, length, "\n", &size, NULL,
					      sodium_base64_VARIANT_ORIGINAL),
			   "line %zu of %s is not base64", count + 1, path);
		/* The log of a crash ends with the number of its line. */
		fprintf(stderr, "%s %zu", count % 20 ? "" : "\n#", count + 1);
		LLVMFuzzerTestOneInput(data, size);
		free(data);
		count++;
	}
	fputc('\n', stderr);
	free(line);
	fclose(file);
	return count;
}

__attribute__((weak)) int main(int argc, char **argv)
{
	char path[PATH_MAX];
	size_t count, goals = 0;
	int status = 0;

	snprintf(path, sizeof(path), "%s/fabtests/fuzz/corpus/%s", getenv("RIPSTOP_SOURCE") ?: ".",
		 fuzz_name);
	count = replay(argc > 1 ? argv[1] : path);
	printf("%sok 1 - %s survives its %zu inputs\n", count ? "" : "not ", fuzz_name, count);
	for (; fuzz_goals[goals]; goals++) {
		bool met = memchr(reached[goals], 1, WAYS);

		printf("%sok %zu - among them, %s\n", met ? "" : "not ", goals + 2,
		       fuzz_goals[goals]);
		status |= !met;
	}
	printf("1..%zu\n", goals + 1);
	return status;
}
