/* cpu.h: what this processor can do beyond its architecture's baseline. */
#ifndef RS_BASE_CPU_H
#define RS_BASE_CPU_H

/*
 * RS_X86_HAS(CLWB), with glibc's name for the feature. glibc has the answers at hand, whereas CPUID
 * takes microseconds in a virtual machine. Before glibc 2.34, no feature is assumed.
 */
#if defined(__x86_64__) && __has_include(<sys/platform/x86.h>)
#include <sys/platform/x86.h>
#endif

#ifdef CPU_FEATURE_PRESENT
#define RS_X86_HAS(feature) CPU_FEATURE_PRESENT(feature)
#else
#define RS_X86_HAS(feature) 0
#endif

#endif
