/*
 * What the files that read the plain forest format share. docs/plain-format.md defines it.
 */
#ifndef GPF_PLAIN_H
#define GPF_PLAIN_H

#include "import/reader.h"

#define GPF_HINT_PLAIN "See the manual's page on the plain forest format."

/* keys.c */

/* An optional key's place among `choices`, which end in NULL, or its number. */
int gpf_plain_choice(const GpfJson *object, const char *key, const char *const *choices,
					 int otherwise);
double gpf_plain_number(const GpfJson *object, const char *key, double otherwise);

/* The task that the file states or implies. */
GpfTask gpf_plain_task(const GpfJson *document);

/* Reads what the file says of the head's features, but not their precision. May be in version 2. */
void gpf_plain_read_features(GpfImport *import, GpfHead *head, const GpfJson *features);

/* trees.c: reads a file that has trees. `features` is NULL unless it has those of version 2. */
void gpf_plain_read_trees(GpfImport *import, const GpfJson *features);

/* members.c: reads a file that has members. */
void gpf_plain_read_members(GpfImport *import);

/* steps.c: completes the steps that gpf_compose_begin() has put in the head. */
void gpf_plain_read_steps(GpfImport *import, GpfHead *head);

#endif
