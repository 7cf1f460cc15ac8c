/*
 * Writes a jsonb array of small objects that all have the same keys, as an explanation is.
 */
#ifndef GPF_JSON_LIST_H
#define GPF_JSON_LIST_H

#include "lib/stringinfo.h"
#include "utils/jsonb.h"

#include "pg/input/value.h"

typedef struct GpfJsonList
{
	StringInfoData bytes;
	const char *const *keys;
	int n_keys;
	int n_objects; /* that are complete */
	int next_key;
	int object_start;  /* in the bytes */
	int opening_bytes; /* of an object: all that comes before its values */
} GpfJsonList;

/* The keys must be in jsonb's order: the shorter first, and then by their bytes. */
void gpf_json_list_begin(GpfJsonList *list, int n_objects, const char *const *keys, int n_keys);

/* Each adds the value of the next key. NULL text is JSON's null. */
void gpf_json_list_add_text(GpfJsonList *list, const char *text);
void gpf_json_list_add_number(GpfJsonList *list, double number);
void gpf_json_list_add_bool(GpfJsonList *list, bool truth);

/* As to_jsonb() would write it. */
void gpf_json_list_add_value(GpfJsonList *list, const GpfValue *value);

Datum gpf_json_list_end(GpfJsonList *list);

#endif
