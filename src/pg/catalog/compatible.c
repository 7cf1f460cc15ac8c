/*
 * The check made before a version becomes active.
 */
#include "postgres.h"

#include "forest/stored.h"
#include "model/outputs.h"
#include "pg/catalog/compatible.h"
#include "pg/report.h"

static void
free_head(void *head)
{
	gpf_head_free(head);
}

const GpfHead *
gpf_temporary_head(const uint8 *bytes, size_t size)
{
	MemoryContextCallback *cleanup = palloc(sizeof(MemoryContextCallback));
	GpfError error;
	GpfHead *head = gpf_decode_head(bytes, size, &error);

	if (head == NULL)
		gpf_raise(&error);
	*cleanup = (MemoryContextCallback){.func = free_head, .arg = head};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, cleanup);
	return head;
}

const GpfHead *
gpf_version_head(const GpfVersion *version)
{
	uint8 *bytes = palloc_extended(version->head_size, MCXT_ALLOC_HUGE);

	gpf_read_stored(version, bytes, version->head_size);
	return gpf_temporary_head(bytes, version->head_size);
}

static bool
same_name(const char *a, const char *b)
{
	return a != NULL && b != NULL ? strcmp(a, b) == 0 : a == b;
}

static const char *
shown(const char *name)
{
	return name != NULL ? psprintf("\"%s\"", gpf_message_text(name)) : "unnamed";
}

/* A sentence about the first difference that matters, or NULL. */
static char *
find_difference(const GpfHead *active, const GpfHead *next)
{
	if (active->inputs.n_features != next->inputs.n_features)
		return psprintf("The number of features would change from %u to %u.",
						active->inputs.n_features, next->inputs.n_features);
	for (uint32 i = 0; i < active->inputs.n_features; i++)
		if (!same_name(active->inputs.features[i].name, next->inputs.features[i].name))
			return psprintf("Feature %u would change from %s to %s.", i + 1,
							shown(active->inputs.features[i].name),
							shown(next->inputs.features[i].name));
	if (active->outputs.task != next->outputs.task)
		return psprintf("The task would change from %s to %s.", gpf_task_name(active->outputs.task),
						gpf_task_name(next->outputs.task));
	if (active->outputs.n_classes != next->outputs.n_classes)
		return psprintf("The number of classes would change from %u to %u.",
						active->outputs.n_classes, next->outputs.n_classes);
	for (uint32 i = 0; i < active->outputs.n_classes; i++)
		if (!same_name(active->outputs.class_labels[i], next->outputs.class_labels[i]))
			return psprintf("Class %u would change from %s to %s.", i,
							shown(active->outputs.class_labels[i]),
							shown(next->outputs.class_labels[i]));
	if (active->outputs.n_classes == 0 &&
		gpf_output_count(&active->outputs) != gpf_output_count(&next->outputs))
		return psprintf("The number of outputs would change from %u to %u.",
						gpf_output_count(&active->outputs), gpf_output_count(&next->outputs));
	return NULL;
}

static bool
keeps_codes(const GpfHead *active, const GpfHead *next, uint32 position)
{
	const GpfFeature *before = &active->inputs.features[position];
	const GpfFeature *after = &next->inputs.features[position];
	bool had_names = gpf_arrays_hold_names(&active->inputs, before);
	bool has_names = gpf_arrays_hold_names(&next->inputs, after);

	if (had_names || has_names)
		return had_names == has_names;
	if (before->kind != GPF_NAMED || after->kind != GPF_NAMED)
		return (before->kind == GPF_NAMED) == (after->kind == GPF_NAMED);
	for (uint32 code = 0; code < before->n_categories; code++)
		if (code >= after->n_categories ||
			!same_name(before->categories[code], after->categories[code]))
			return false;
	return true;
}

/*
 * Retraining renumbers categories as a matter of course, and queries that pass their names are
 * right either way. So this does not stand in the way.
 */
static void
warn_of_new_codes(const char *name, const GpfHead *active, const GpfHead *next)
{
	for (uint32 i = 0; i < active->inputs.n_features; i++)
	{
		if (keeps_codes(active, next, i))
			continue;

		const char *feature = shown(active->inputs.features[i].name);

		ereport(WARNING, errmsg("the category codes of model \"%s\" have changed", name),
				errdetail("The first feature affected is number %u, %s.", i + 1, feature),
				errhint("Queries that pass category names are not affected. Arrays of codes must "
						"be built again."));
		return;
	}
}

/* A pipeline's imputer or encoder may have been all that let such rows be scored. */
static void
warn_of_new_refusals(const char *name, const GpfHead *active, const GpfHead *next)
{
	for (uint32 i = 0; i < active->inputs.n_features; i++)
	{
		const GpfFeature *before = &active->inputs.features[i];
		const GpfFeature *after = &next->inputs.features[i];
		bool refuses_missing = gpf_refuses_missing(after) && !gpf_refuses_missing(before);
		bool refuses_unknown = after->kind == GPF_NAMED && !(after->rules & GPF_OTHER_CODE) &&
							   !next->inputs.unknown_is_missing &&
							   (before->kind == GPF_HASHED || (before->rules & GPF_OTHER_CODE));

		if (!refuses_missing && !refuses_unknown)
			continue;
		ereport(WARNING,
				errmsg("the new version of model \"%s\" refuses values that the active one scores",
					   name),
				errdetail("The first feature affected is number %u, %s, where %s is now an error.",
						  i + 1, shown(after->name),
						  refuses_missing ? "a missing value" : "an unknown category"),
				errhint("Compare gpuforest_features() of the two versions."));
		return;
	}
}

void
gpf_check_compatible(const GpfVersion *active, const GpfHead *next)
{
	const GpfHead *head = gpf_version_head(active);
	char *difference = find_difference(head, next);

	if (difference != NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("new version of model \"%s\" is not compatible with active version %d",
				   active->name, active->number),
			errdetail("%s", difference),
			errhint("Pass force => true to activate it anyway, or load it under another name."));
	warn_of_new_codes(active->name, head, next);
	warn_of_new_refusals(active->name, head, next);
	if (gpf_has_common_margin(&head->outputs) && !gpf_has_common_margin(&next->outputs))
		ereport(WARNING,
				errmsg("the new version of model \"%s\" cannot be explained", active->name),
				errdetail("Its members' margins are in different units."),
				errhint("Queries that ask it for contributions or reasons will fail."));
}
