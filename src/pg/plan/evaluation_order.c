/*
 * Decides whether reading ahead could change what some function sees.
 *
 * A batch node runs its child for many rows before the rest of the plan sees the first of them.
 * That cannot show unless one side writes some state that the other reads.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "pg/plan/plan.h"

/* An UPDATE may move a row to another partition, which deletes it and inserts it. */
static int
trigger_events(const ModifyTable *plan)
{
	if (plan->operation == CMD_DELETE)
		return TRIGGER_TYPE_DELETE;
	if (plan->operation == CMD_INSERT && plan->onConflictAction != ONCONFLICT_UPDATE)
		return TRIGGER_TYPE_INSERT;
	if (plan->operation == CMD_UPDATE && !plan->partColsUpdated)
		return TRIGGER_TYPE_UPDATE;
	return TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE;
}

static GpfEffects
stored_expression_effects(GpfRewrite *rewrite, const char *text)
{
	return text ? gpf_expression_effects(rewrite, stringToNode(text)) : 0;
}

/* An AFTER trigger waits for the end of the statement, though its WHEN condition does not. */
static GpfEffects
row_trigger_effects(GpfRewrite *rewrite, const Trigger *trigger, int events)
{
	if (!TRIGGER_FOR_ROW(trigger->tgtype) || !(trigger->tgtype & events))
		return 0;
	if (TRIGGER_FOR_AFTER(trigger->tgtype))
		return stored_expression_effects(rewrite, trigger->tgqual);
	return GPF_WRITES;
}

static bool
has_triggers_or_checks(Oid table)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(table));

	if (!tuple)
		return false;

	Form_pg_class described = (Form_pg_class) GETSTRUCT(tuple);
	bool has_any = described->relhastriggers || described->relchecks > 0;

	ReleaseSysCache(tuple);
	return has_any;
}

static GpfEffects
table_effects(GpfRewrite *rewrite, Oid oid, int events)
{
	Relation table = has_triggers_or_checks(oid) ? try_relation_open(oid, AccessShareLock) : NULL;
	GpfEffects effects = 0;

	CHECK_FOR_INTERRUPTS();
	if (!table)
		return 0;

	const TupleConstr *constraints = RelationGetDescr(table)->constr;

	for (int i = 0; table->trigdesc && i < table->trigdesc->numtriggers; i++)
		effects |= row_trigger_effects(rewrite, &table->trigdesc->triggers[i], events);
	for (int i = 0; constraints && i < constraints->num_check; i++)
		effects |= stored_expression_effects(rewrite, constraints->check[i].ccbin);
	relation_close(table, AccessShareLock);
	return effects;
}

/* Of the triggers and constraints of every table that the statement may write to. */
static GpfEffects
trigger_effects(GpfRewrite *rewrite)
{
	ListCell *node;
	ListCell *table;

	if (rewrite->triggers.is_known)
		return rewrite->triggers.effects;
	foreach (node, rewrite->modify_tables)
	{
		const ModifyTable *plan = lfirst(node);
		Oid target = rt_fetch(plan->nominalRelation, rewrite->statement->rtable)->relid;
		List *tables = find_all_inheritors(target, NoLock, NULL);

		/* Those are the partitions that rows may be routed to. These are the tables planned for. */
		foreach (table, plan->resultRelations)
			tables =
				lappend_oid(tables, rt_fetch(lfirst_int(table), rewrite->statement->rtable)->relid);
		foreach (table, tables)
			rewrite->triggers.effects |=
				table_effects(rewrite, lfirst_oid(table), trigger_events(plan));
	}
	rewrite->triggers.is_known = true;
	return rewrite->triggers.effects;
}

static bool
changes_what_is_read(GpfRewrite *rewrite, GpfEffects writer, GpfEffects reader)
{
	if (!(reader & GPF_READS))
		return false;
	if (writer & GPF_WRITES_NEW_ROWS)
		writer |= trigger_effects(rewrite);
	return ((writer & GPF_WRITES_SETTINGS) && (reader & GPF_READS_SETTINGS)) ||
		   ((writer & GPF_WRITES_SEQUENCES) && (reader & GPF_READS_SEQUENCES)) ||
		   ((writer & GPF_WRITES_NEW_ROWS) && (reader & GPF_READS_NEW_ROWS));
}

bool
gpf_order_matters(GpfRewrite *rewrite, GpfEffects early, GpfEffects late)
{
	/* What an unknown volatile function does may outlast an error that should have come first. */
	if ((early & GPF_WRITES_SETTINGS) && (late & (GPF_RAISES | GPF_UNLISTED | GPF_RUNS_INITPLAN)))
		return true;
	return changes_what_is_read(rewrite, early, late) || changes_what_is_read(rewrite, late, early);
}
