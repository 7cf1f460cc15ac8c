/*
 * Streaming stores, which write memory without first reading it into the cache. For bytes that only
 * a GPU will read, that nearly halves the time of a copy.
 */
#ifndef GPF_STREAMING_H
#define GPF_STREAMING_H

#include <assert.h>
#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define GPF_STREAMED_BYTES 64

/* Copies GPF_STREAMED_BYTES, to an address that is a multiple of that. */
static inline void
gpf_stream_line(char *to, const char *from)
{
	assert((uintptr_t) to % GPF_STREAMED_BYTES == 0);
#ifdef __SSE2__
#pragma GCC unroll 4
	for (size_t i = 0; i < GPF_STREAMED_BYTES; i += sizeof(__m128i))
		_mm_stream_si128((__m128i *) (to + i), _mm_loadu_si128((const __m128i *) (from + i)));
#else
	memcpy(to, from, GPF_STREAMED_BYTES);
#endif
}

/* Until this is called, only the thread that made the stores is sure to see them. */
static inline void
gpf_finish_streaming(void)
{
#ifdef __SSE2__
	_mm_sfence();
#endif
}

#endif
