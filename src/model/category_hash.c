/*
 * The hash by which CatBoost knows a category: the low half of CityHash64, version 1.0. Later
 * versions give other values, and they are all that distributions package.
 */
#include <string.h>

#include "model/inputs.h"

static const uint64_t A = UINT64_C(0xc3a5c85c97cb3127);
static const uint64_t B = UINT64_C(0xb492b66fbe98f273);
static const uint64_t C = UINT64_C(0x9ae16a3b2f90404f);
static const uint64_t E = UINT64_C(0xc949d7c7509e6557);
static const uint64_t M = UINT64_C(0x9ddfea08eb382d69);

typedef struct Pair
{
	uint64_t first;
	uint64_t second;
} Pair;

static uint64_t
load64(const uint8_t *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

static uint64_t
load32(const uint8_t *bytes)
{
	uint32_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

/* To the right, by 1 to 63 bits. */
static uint64_t
rotate(uint64_t word, size_t bits)
{
	return word >> bits | word << (64 - bits);
}

static uint64_t
fold(uint64_t word)
{
	return word ^ word >> 47;
}

static uint64_t
combine(uint64_t u, uint64_t v)
{
	return M * fold(M * (v ^ fold(M * (u ^ v))));
}

static uint64_t
hash_up_to_16(const uint8_t *s, size_t n)
{
	if (n > 8)
		return combine(load64(s), rotate(load64(s + n - 8) + n, n)) ^ load64(s + n - 8);
	if (n >= 4)
		return combine(n + 8 * load32(s), load32(s + n - 4));
	if (n > 0)
		return C * fold(C * (s[0] + UINT64_C(256) * s[n / 2]) ^ E * (n + UINT64_C(4) * s[n - 1]));
	return C;
}

static uint64_t
hash_up_to_32(const uint8_t *s, size_t n)
{
	uint64_t head = B * load64(s);
	uint64_t tail = C * load64(s + n - 8);

	return combine(rotate(head - load64(s + 8), 43) + rotate(tail, 30) + A * load64(s + n - 16),
				   head + rotate(load64(s + 8) ^ E, 20) - tail + n);
}

/* Mixes a seed with the three words at s. */
static Pair
mix_24_bytes(uint64_t seed, const uint8_t *s)
{
	uint64_t one = seed + load64(s);
	uint64_t two = one + load64(s + 8);
	uint64_t last = load64(s + 16);

	return (Pair){two + last,
				  rotate(seed + last, 52) + rotate(seed, 37) + rotate(one, 7) + rotate(two, 31)};
}

static uint64_t
hash_up_to_64(const uint8_t *s, size_t n)
{
	Pair v = mix_24_bytes(load64(s) + A * (n + load64(s + n - 16)), s + 8);
	Pair w = mix_24_bytes(load64(s + 16) + load64(s + n - 32), s + n - 24);

	return C * fold(A * fold(C * (v.first + w.second) + A * (w.first + v.second)) + v.second);
}

/* Mixes two seeds with the four words at s. */
static Pair
mix_32_bytes(uint64_t a, uint64_t b, const uint8_t *s)
{
	uint64_t one = a + load64(s);
	uint64_t three = one + load64(s + 8) + load64(s + 16);
	uint64_t last = load64(s + 24);

	return (Pair){three + last, rotate(b + one + last, 21) + rotate(three, 44) + one};
}

static uint64_t
hash_long(const uint8_t *s, size_t n)
{
	uint64_t y = load64(s + n - 16) ^ B;
	Pair v = mix_32_bytes(n, y, s + n - 64);
	Pair w = mix_32_bytes(n * B, A, s + n - 32);
	uint64_t z = (load64(s + n - 56) ^ A) + B * fold(v.second);
	uint64_t x = B * rotate(z + load64(s), 39);

	y = B * rotate(y, 33);
	for (size_t i = 0; i + 64 < n; i += 64)
	{
		uint64_t next_z = B * rotate(x + y + v.first + load64(s + i + 16), 37) ^ w.second;

		y = B * rotate(y + v.second + load64(s + i + 48), 42) ^ v.first;
		x = rotate(z ^ w.first, 33);
		z = next_z;
		v = mix_32_bytes(B * v.second, z + w.first, s + i);
		w = mix_32_bytes(x + w.second, y, s + i + 32);
	}
	return combine(combine(v.first, w.first) + B * fold(y) + z, combine(v.second, w.second) + x);
}

uint32_t
gpf_category_hash(const char *name, size_t length)
{
	const uint8_t *bytes = (const uint8_t *) name;

	if (length <= 16)
		return (uint32_t) hash_up_to_16(bytes, length);
	if (length <= 32)
		return (uint32_t) hash_up_to_32(bytes, length);
	if (length <= 64)
		return (uint32_t) hash_up_to_64(bytes, length);
	return (uint32_t) hash_long(bytes, length);
}
