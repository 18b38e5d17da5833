/* thread.h: starting a thread of the provider's own, telling threads apart, and yielding. */
#ifndef RS_BASE_THREAD_H
#define RS_BASE_THREAD_H

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>

/* Not 0, and no other living thread's. With no call, it costs its caller no stack frame. */
static inline uintptr_t rs_thread_self(void)
{
#if defined(__x86_64__)
	uintptr_t self;

	__asm__("mov %%fs:0, %0" : "=r"(self));
	return self;
#elif defined(__aarch64__)
	return (uintptr_t)__builtin_thread_pointer();
#else
	return (uintptr_t)pthread_self();
#endif
}

/* After a switch the C library's page is no longer in the TLB, and its return is mispredicted. */
static inline void rs_thread_yield(void)
{
#if defined(__x86_64__)
	long result = SYS_sched_yield;

	__asm__ volatile("syscall" : "+a"(result) : : "rcx", "r11", "memory");
#else
	sched_yield();
#endif
}

/* As pthread_create(). The thread blocks all signals, which are for the program's own threads. */
static inline int rs_thread_start(pthread_t *thread, void *(*run)(void *argument), void *argument)
{
	sigset_t all, before;
	int error;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	error = pthread_create(thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return error;
}

#endif
