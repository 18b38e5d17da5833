/* speaker.c: framing and seals, written apart from the provider's own. */
#include "speaker.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sodium.h>
#include <sys/socket.h>
#include <sys/un.h>

#define CALLER 1
#define CALLEE 2
#define HEARD_LIMIT 4096

struct rs_speaker_name rs_speaker_read_name(struct rs_node *node)
{
	struct rs_name name = rs_name_of(&node->ep->fid);
	struct rs_speaker_name head;

	memcpy(&head, name.bytes, sizeof(head));
	return head;
}

int rs_speaker_call(uint16_t port)
{
	struct sockaddr_in address = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) }, { 0 } };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	RS_REQUIRE(fd >= 0);
	RS_OK(connect(fd, (struct sockaddr *)&address, sizeof(address)));
	return fd;
}

static socklen_t find_nearby(const struct rs_speaker_name *name, struct sockaddr_un *address)
{
	uint8_t identity[16];
	char *text = address->sun_path + 1;

	RS_REQUIRE(sodium_init() >= 0);
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	crypto_generichash(identity, sizeof(identity), name->secret, sizeof(name->secret), NULL, 0);
	sodium_bin2hex(stpcpy(text, "ripstop-"), 2 * sizeof(identity) + 1, identity,
		       sizeof(identity));
	return offsetof(struct sockaddr_un, sun_path) + 1 + strlen(text);
}

int rs_speaker_call_nearby(const struct rs_speaker_name *name)
{
	struct sockaddr_un address;
	socklen_t length = find_nearby(name, &address);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	RS_OK(connect(fd, (struct sockaddr *)&address, length));
	return fd;
}

int rs_speaker_listen_nearby(const struct rs_speaker_name *name)
{
	struct sockaddr_un address;
	socklen_t length = find_nearby(name, &address);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	RS_OK(bind(fd, (struct sockaddr *)&address, length));
	RS_OK(listen(fd, SOMAXCONN));
	return fd;
}

void rs_speaker_say(int fd, const void *frame, size_t size)
{
	uint32_t word = size;
	struct iovec parts[] = { { &word, sizeof(word) }, { (void *)frame, size } };

	sendmsg(fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 }, MSG_NOSIGNAL);
}

/* Returns the frame's length, or 0. */
static size_t hear_frame(int fd, uint8_t frame[HEARD_LIMIT])
{
	uint32_t length;

	if (!rs_wait_for_bytes(fd, &length, sizeof(length)))
		return 0;
	RS_REQUIRE(length <= HEARD_LIMIT);
	return rs_wait_for_bytes(fd, frame, length) ? length : 0;
}

bool rs_speaker_hear(int fd, void *frame, size_t size)
{
	uint8_t heard[HEARD_LIMIT] = { 0 };
	size_t length = hear_frame(fd, heard);

	memcpy(frame, heard, size);
	return length;
}

void rs_speaker_expect_hang_up(int fd)
{
	uint8_t heard[HEARD_LIMIT];

	while (hear_frame(fd, heard))
		;
	close(fd);
}

struct rs_wire_hello rs_speaker_hello(uint16_t oldest, uint16_t newest)
{
	struct rs_wire_hello hello = {
		.greeting = { RS_WIRE_MAGIC, oldest, newest, .features = UINT64_C(0xff) << 56 },
		.epoch = 3,
		.purpose = RS_PURPOSE_OPEN,
	};

	RS_REQUIRE(sodium_init() >= 0);
	randombytes_buf(&hello.greeting.identity, sizeof(hello.greeting.identity));
	randombytes_buf(hello.greeting.nonce, sizeof(hello.greeting.nonce));
	randombytes_buf(&hello.channel, sizeof(hello.channel));
	return hello;
}

static void seal(uint8_t *card, size_t size, uint8_t role, const struct rs_speaker_name *callee,
		 const struct rs_wire_hello *hello, const struct rs_wire_greeting *challenge)
{
	uint8_t master[48] = { 0 }, key[32];
	crypto_generichash_state state;

	memcpy(master, callee->secret, sizeof(callee->secret));
	crypto_generichash(key, 32, hello->channel.bytes, 16, master, sizeof(master));
	crypto_generichash_init(&state, key, 32, 32);
	crypto_generichash_update(&state, &role, 1);
	crypto_generichash_update(&state, (const uint8_t *)hello, sizeof(*hello));
	crypto_generichash_update(&state, (const uint8_t *)challenge, sizeof(*challenge));
	crypto_generichash_update(&state, card + 32, size - 32);
	crypto_generichash_final(&state, card, 32);
}

uint8_t rs_speaker_open(int fd, const struct rs_speaker_name *callee, struct rs_speech *speech)
{
	struct rs_wire_greeting challenge;
	struct rs_wire_card verdict;

	rs_speaker_say(fd, &speech->hello, sizeof(speech->hello));
	RS_REQUIRE(rs_speaker_hear(fd, &challenge, sizeof(challenge)));
	speech->proof = (struct rs_wire_card){ .identity = speech->hello.greeting.identity };
	seal((uint8_t *)&speech->proof, sizeof(speech->proof), CALLER, callee, &speech->hello,
	     &challenge);
	rs_speaker_say(fd, &speech->proof, sizeof(speech->proof));
	RS_REQUIRE(rs_speaker_hear(fd, &verdict, sizeof(verdict)));
	return verdict.verdict;
}

void rs_speaker_send_word(int fd, uint64_t word)
{
	struct {
		struct rs_wire_envelope envelope;
		struct rs_wire_message message;
		uint64_t word;
	} frame = { .message = { .head.type = RS_FRAME_TAGGED, .tag = RS_SPEAKER_TAG },
		    .word = word };

	rs_speaker_say(fd, &frame, sizeof(frame));
}

void rs_speaker_send_close(int fd)
{
	struct {
		struct rs_wire_envelope envelope;
		struct rs_wire_head head;
	} frame = { .envelope.sequence = 1, .head.type = RS_FRAME_CLOSE };

	rs_speaker_say(fd, &frame, sizeof(frame));
}

int rs_speaker_listen(struct rs_node *node, struct rs_speaker_name *name)
{
	struct rs_name whole = { .size = rs_name_of(&node->ep->fid).size };
	struct rs_port port = rs_port_hold();

	RS_REQUIRE(sodium_init() >= 0);
	*name = (struct rs_speaker_name){ 1, 1, port.number, 1, .address = { 127, 0, 0, 1 } };
	randombytes_buf(name->secret, sizeof(name->secret));
	RS_OK(listen(port.socket, SOMAXCONN));
	RS_OK(fcntl(port.socket, F_SETFL, O_NONBLOCK));
	memcpy(whole.bytes, name, sizeof(*name));
	rs_node_insert_name(node, &whole);
	return port.socket;
}

void rs_speaker_greet(int fd, const struct rs_speaker_name *name, struct rs_wire_greeting *greeting)
{
	crypto_generichash(greeting->identity.bytes, 16, name->secret, 16, NULL, 0);
	rs_speaker_say(fd, greeting, sizeof(*greeting));
}

static bool try_to_welcome(int fd, const struct rs_speaker_name *name,
			   struct rs_wire_greeting *greeting)
{
	struct rs_wire_card welcome = { .port = name->port, .verdict = RS_VERDICT_WELCOME };
	uint8_t proof[HEARD_LIMIT], sealed[HEARD_LIMIT];
	struct rs_wire_hello hello;
	size_t size;

	if (!rs_speaker_hear(fd, &hello, sizeof(hello)))
		return false;
	rs_speaker_greet(fd, name, greeting);
	size = hear_frame(fd, proof);
	if (size < sizeof(welcome))
		return false;
	memcpy(sealed, proof, size);
	seal(sealed, size, CALLER, name, &hello, greeting);
	assert_memory_equal(proof, sealed, size);
	welcome.identity = greeting->identity;
	seal((uint8_t *)&welcome, sizeof(welcome), CALLEE, name, &hello, greeting);
	rs_speaker_say(fd, &welcome, sizeof(welcome));
	return true;
}

int rs_speaker_welcome(int listener, const struct rs_speaker_name *name,
		       struct rs_wire_greeting *greeting)
{
	for (;;) {
		int fd;

		RS_UNTIL((fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0);
		if (try_to_welcome(fd, name, greeting))
			return fd;
		close(fd);
	}
}
