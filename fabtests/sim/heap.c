/* heap.c: a header before each block, which ties it to its account. */
#include "heap.h"

#include <stdlib.h>
#include <string.h>

/* So much of a new or freed block is spoilt, so that a use of either goes wrong in the same way. */
#define SPOILT_SIZE 1024

struct block {
	struct rs_list node;
	struct sim_account *account;
	size_t size;
};

void *__real_malloc(size_t size);
void __real_free(void *pointer);
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *pointer, size_t size);
void *__wrap_aligned_alloc(size_t alignment, size_t size);
void __wrap_free(void *pointer);

static struct sim_account *current;

void sim_account_init(struct sim_account *account)
{
	*account = (struct sim_account){ .bytes = 0 };
	rs_list_init(&account->blocks);
}

void sim_account_clear(struct sim_account *account)
{
	rs_list_for_each_safe(block, &account->blocks, struct block, node)
		__wrap_free(block + 1);
}

void sim_account_switch(struct sim_account *account)
{
	current = account;
}

void *sim_account_allocate(struct sim_account *account, size_t size)
{
	struct block *block = __real_malloc(sizeof(*block) + size);

	if (!block)
		abort();
	*block = (struct block){ .account = account, .size = size };
	rs_list_append(&account->blocks, &block->node);
	account->bytes += size;
	account->peak = rs_max(account->peak, account->bytes);
	return block + 1;
}

void *__wrap_malloc(size_t size)
{
	if (current->starved)
		return NULL;
	return memset(sim_account_allocate(current, size), 0xa5, rs_min(size, SPOILT_SIZE));
}

void *__wrap_calloc(size_t count, size_t size)
{
	if (current->starved)
		return NULL;
	return memset(sim_account_allocate(current, count * size), 0, count * size);
}

void *__wrap_realloc(void *pointer, size_t size)
{
	void *moved = __wrap_malloc(size);

	if (!moved)
		return NULL;
	if (pointer)
		memcpy(moved, pointer, rs_min(size, ((struct block *)pointer - 1)->size));
	__wrap_free(pointer);
	return moved;
}

/* The provider aligns blocks only for speed. */
void *__wrap_aligned_alloc(size_t alignment, size_t size)
{
	return __wrap_malloc(size);
}

void __wrap_free(void *pointer)
{
	struct block *block;

	if (!pointer)
		return;
	block = (struct block *)pointer - 1;
	block->account->bytes -= block->size;
	rs_list_unlink(&block->node);
	memset(block, 0xdd, sizeof(*block) + rs_min(block->size, SPOILT_SIZE));
	__real_free(block);
}
