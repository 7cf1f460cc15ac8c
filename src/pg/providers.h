/*
 * What is known of other extensions' CustomScans. The server calls such an extension a provider.
 *
 * A provider may depend on anything below its node: it may cast a child to its own type, or read
 * the quals of a scan far down. So nothing there is changed, unless it is listed in providers.c.
 */
#ifndef GPF_PROVIDERS_H
#define GPF_PROVIDERS_H

#include "access/htup.h"
#include "nodes/plannodes.h"

typedef enum GpfProviderRole
{
	GPF_NO_KNOWN_ROLE, /* also of any node that is not a CustomScan */

	/* Returns a table's rows, with no more effects than a SeqScan. Its children are its own. */
	GPF_SCANS_TABLE,

	/*
	 * Returns its children's rows in turn, as an Append does. It skips those whose table's
	 * constraints rule them out, and finds that table by the scanrelid of the child's topmost scan.
	 */
	GPF_APPENDS,

	/* Reads all the rows of one child if it is read to its own end, whatever plan gives them. */
	GPF_READS_CHILD
} GpfProviderRole;

GpfProviderRole gpf_provider_role(const Plan *plan);

/*
 * Whether this row of pg_proc is a provider's function that has no effects, and is declared
 * volatile only so that the planner leaves it where the provider will look for it.
 */
bool gpf_is_provider_marker(HeapTuple function);

#endif
