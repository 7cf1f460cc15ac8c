/*
 * A parsed JSON or UBJSON file. Every function here may call gpf_fail(), and an accessor that finds
 * the wrong thing names the key it was under.
 *
 * Model files are mostly long arrays of numbers, so those are not converted while parsing. They
 * stay in the input, which must outlive the document, until a reader asks for one in the type it
 * needs. That keeps the document small, and lets text be rounded once, straight to float32.
 */
#ifndef GPF_DOCUMENT_H
#define GPF_DOCUMENT_H

#include <stdint.h>

#include "base/error.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "base/arena.h"

#define GPF_HINT_TRUNCATED "Only part of the file arrived. Copy it again, or save the model again."

/* CatBoost nests a level for each level of a tree. */
#define GPF_MAX_NESTING 512

/* Not counting what is in arrays of numbers. */
#define GPF_MAX_VALUES 50000000

typedef enum GpfJsonType
{
	GPF_NULL,
	GPF_BOOLEAN,
	GPF_NUMBER,
	GPF_STRING,
	GPF_ARRAY,
	GPF_OBJECT
} GpfJsonType;

typedef struct GpfJson
{
	const char *key; /* its own in an object; otherwise that of the array it is in */
	uint8_t type;	 /* a GpfJsonType */

	/* For the accessors alone: see assembler.h. */
	char form;
	uint32_t count;
	const void *data;
} GpfJson;

/* JSON may hold NaN, Infinity and -Infinity. Neither input needs a terminator. */
const GpfJson *gpf_parse_json(GpfArena *arena, const char *text, size_t size);
const GpfJson *gpf_parse_ubjson(GpfArena *arena, const uint8_t *bytes, size_t size);

/* A string's content, parsed as JSON. Any other value, and NULL, is returned as it is. */
const GpfJson *gpf_parse_string(GpfArena *arena, const GpfJson *value);

/* The member, or NULL if it is absent or null, or if `object` is NULL. Takes linear time. */
const GpfJson *gpf_find(const GpfJson *object, const char *key);

/* The member, which must be there. */
const GpfJson *gpf_get(const GpfJson *object, const char *key);

/* How many items an array has, or members an object; 0 for NULL and for null. */
size_t gpf_count(const GpfJson *value);

/* The gpf_count() items of an array, or members of an object. */
const GpfJson *gpf_items(GpfArena *arena, const GpfJson *array);
const GpfJson *gpf_members(const GpfJson *object);

/* Terminated, valid UTF-8. */
const char *gpf_string(const GpfJson *value);

/*
 * A string, number or boolean as the name of a class or category, copied into the arena. A
 * number has one spelling, however the file wrote it: 1.0 and 1E0 are "1".
 */
const char *gpf_name(GpfArena *arena, const GpfJson *value);

/*
 * These all take a number, a string that holds one, or a boolean as 0 or 1. An integer may be
 * spelled 3.0 or 3E0. As floating point, null is NaN.
 */
bool gpf_bool(const GpfJson *value);
int64_t gpf_int(const GpfJson *value);
double gpf_double(const GpfJson *value);
float gpf_float(const GpfJson *value);

/* The same for a whole array, which must have `count` items. As an integer, null is -1. */
int64_t *gpf_ints(GpfArena *arena, const GpfJson *array, size_t count);
double *gpf_doubles(GpfArena *arena, const GpfJson *array, size_t count);
float *gpf_floats(GpfArena *arena, const GpfJson *array, size_t count);

/* gpf_int() of a member that gpf_find() may not find. */
int64_t gpf_int_or(const GpfJson *object, const char *key, int64_t otherwise);

/* gpf_doubles() into the caller's memory. */
void gpf_read_doubles(const GpfJson *array, size_t count, double *numbers);

/* Fails unless the value is an array of `count` items. */
void gpf_expect_items(const GpfJson *array, size_t count);

/* Which of `choices`, a list that ends in NULL, a string is. Refuses any other by name. */
int gpf_choice(const GpfJson *value, const char *const *choices);

#ifdef __cplusplus
}
#endif

#endif
