/* pmi.c: meeting by version 1 of PMI's wire protocol, which Hydra and `srun --mpi=pmi2` serve. */
#include <fcntl.h>
#include <limits.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "meet/meeting.h"
#include "screen.h"
#include "text.h"

/* A line of the protocol holds 1,024 bytes, with the names of the store and the key. */
#define PIECE_LIMIT 640
#define ALPHABET sodium_base64_VARIANT_URLSAFE_NO_PADDING
#define MORE '+'
#define LAST '.'

struct pmi {
	struct rs_meeting meeting;
	FILE *answers;
	char *answer;
	size_t answer_room;
	char *store;
	size_t piece_size;
	unsigned int round;
};

/* Returns the value of "@name=" in the last answer, which the caller frees, or NULL. */
static char *field(const struct pmi *pmi, const char *name)
{
	for (const char *word = pmi->answer; *word; word += strspn(word, " \n")) {
		const char *rest = rs_text_after(word, name);

		if (rest && *rest == '=')
			return rs_text_format("%.*s", (int)strcspn(rest + 1, " \n"), rest + 1);
		word += strcspn(word, " \n");
	}
	return NULL;
}

static _Noreturn void give_up(const struct pmi *pmi)
{
	rs_fail(RS_EXIT_FAILED, "the launcher's PMI answered \"%.*s\"",
		(int)strcspn(pmi->answer, "\n"), pmi->answer);
}

static RS_PRINTF(2) void ask(struct pmi *pmi, const char *format, ...)
{
	va_list arguments;
	char *line, *code;

	va_start(arguments, format);
	line = rs_text_format_list(format, arguments);
	va_end(arguments);
	if (!rs_stream_write(fileno(pmi->answers), line, strlen(line)) ||
	    getline(&pmi->answer, &pmi->answer_room, pmi->answers) <= 0)
		rs_fail(RS_EXIT_FAILED, "the launcher has closed its PMI connection");
	code = field(pmi, "rc");
	if (code && strcmp(code, "0") != 0)
		give_up(pmi);
	free(code);
	free(line);
}

static char *require_field(const struct pmi *pmi, const char *name)
{
	char *value = field(pmi, name);

	if (!value || !*value)
		give_up(pmi);
	return value;
}

/* A value is short, and holds no space or '='. Each piece says whether another follows. */
static void put(struct pmi *pmi, const json_t *mine)
{
	char *text = json_dumps(mine, JSON_COMPACT | JSON_ENCODE_ANY);
	size_t room = sodium_base64_encoded_len(strlen(text), ALPHABET);
	char *coded = rs_allocate(1, room);
	size_t size =
		strlen(sodium_bin2base64(coded, room, (uint8_t *)text, strlen(text), ALPHABET));

	for (size_t done = 0, piece = 0; done < size; done += pmi->piece_size, piece++)
		ask(pmi, "cmd=put kvsname=%s key=rs-%u-%u-%zu value=%c%.*s\n", pmi->store,
		    pmi->round, pmi->meeting.rank, piece,
		    done + pmi->piece_size < size ? MORE : LAST, (int)pmi->piece_size,
		    coded + done);
	free(coded);
	free(text);
}

static json_t *get(struct pmi *pmi, unsigned int rank)
{
	size_t size = 0, decoded;
	json_t *theirs = NULL;
	char *coded = NULL;
	uint8_t *text;
	bool more = true;

	for (size_t piece = 0; more; piece++) {
		char *value;

		ask(pmi, "cmd=get kvsname=%s key=rs-%u-%u-%zu\n", pmi->store, pmi->round, rank,
		    piece);
		value = require_field(pmi, "value");
		more = *value == MORE;
		coded = rs_reallocate(coded, 1, size + strlen(value));
		size = stpcpy(coded + size, value + 1) - coded;
		free(value);
	}
	text = rs_allocate(1, size);
	if (!sodium_base642bin(text, size, coded, size, NULL, &decoded, NULL, ALPHABET))
		theirs = json_loadb((char *)text, decoded, JSON_DECODE_ANY, NULL);
	if (!theirs)
		rs_fail(RS_EXIT_FAILED, "the launcher's PMI damaged a message of rank %u", rank);
	free(text);
	free(coded);
	return theirs;
}

static json_t *exchange(struct rs_meeting *meeting, json_t *mine, bool wanted)
{
	struct pmi *pmi = rs_container_of(meeting, struct pmi, meeting);
	json_t *all = json_array();

	put(pmi, mine);
	json_decref(mine);
	ask(pmi, "cmd=barrier_in\n");
	for (unsigned int rank = 0; wanted && rank < meeting->size; rank++)
		json_array_append_new(all, get(pmi, rank));
	pmi->round++;
	return all;
}

static void close_pmi(struct rs_meeting *meeting)
{
	struct pmi *pmi = rs_container_of(meeting, struct pmi, meeting);

	ask(pmi, "cmd=barrier_in\n");
	ask(pmi, "cmd=finalize\n");
	fclose(pmi->answers);
	free(pmi->answer);
	free(pmi->store);
	free(pmi);
}

static int number_in(const char *variable)
{
	const char *text = getenv(variable) ?: "";
	char *end;
	long number = strtol(text, &end, 10);

	return *text && !*end && number >= 0 && number <= INT_MAX ? (int)number : -1;
}

struct rs_meeting *rs_meeting_by_pmi(void)
{
	int fd = number_in("PMI_FD"), rank = number_in("PMI_RANK"), size = number_in("PMI_SIZE");
	struct pmi *pmi;
	char *longest;

	if (fd < 0 || rank < 0 || size <= rank || fcntl(fd, F_SETFD, FD_CLOEXEC))
		return NULL;
	pmi = rs_allocate(1, sizeof(*pmi));
	pmi->meeting = (struct rs_meeting){ rank, size, exchange, close_pmi };
	pmi->answers = fdopen(fd, "r");
	if (!pmi->answers)
		rs_fail(RS_EXIT_FAILED, "cannot read the launcher's PMI connection");
	ask(pmi, "cmd=init pmi_version=1 pmi_subversion=1\n");
	ask(pmi, "cmd=get_maxes\n");
	longest = require_field(pmi, "vallen_max");
	pmi->piece_size = rs_min(rs_max(strtoul(longest, NULL, 10), 3) - 2, PIECE_LIMIT);
	free(longest);
	ask(pmi, "cmd=get_my_kvsname\n");
	pmi->store = require_field(pmi, "kvsname");
	return &pmi->meeting;
}
