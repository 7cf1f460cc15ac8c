/*
 * What could be noticed if an expression were evaluated, or a plan read, earlier than the query
 * would have, or for a row that the query never reaches.
 */
#ifndef GPF_EFFECTS_H
#define GPF_EFFECTS_H

/* A set of the flags below. The effects of a whole are the union of those of its parts. */
typedef uint32 GpfEffects;

enum
{
	/* Calls a function on the list in early_functions.c that can reject a value. */
	GPF_RAISES = 1 << 0,

	/* Reads the output of an InitPlan, which runs when it is first needed. */
	GPF_RUNS_INITPLAN = 1 << 1,

	/* Calls a scoring function. */
	GPF_SCORES = 1 << 2,

	/* Does anything else, and so may raise any error, send a message, or take any time. */
	GPF_UNLISTED = 1 << 3,

	/* Locks the rows that it returns. */
	GPF_LOCKS_ROWS = 1 << 4,

	/*
	 * Depends on state that can change while a statement runs: settings and whatever else a stable
	 * function can see; sequences and the random number generator; or the rows that the statement
	 * itself writes, which a volatile function sees and a scan does not.
	 */
	GPF_READS_SETTINGS = 1 << 5,
	GPF_READS_SEQUENCES = 1 << 6,
	GPF_READS_NEW_ROWS = 1 << 7,

	/* Changes that state. */
	GPF_WRITES_SETTINGS = 1 << 8,
	GPF_WRITES_SEQUENCES = 1 << 9,
	GPF_WRITES_NEW_ROWS = 1 << 10
};

#define GPF_READS (GPF_READS_SETTINGS | GPF_READS_SEQUENCES | GPF_READS_NEW_ROWS)
#define GPF_WRITES (GPF_WRITES_SETTINGS | GPF_WRITES_SEQUENCES | GPF_WRITES_NEW_ROWS)

/* Without any of these, the batch node may evaluate an expression and dismiss its errors. */
#define GPF_NOT_EARLY (GPF_RUNS_INITPLAN | GPF_SCORES | GPF_UNLISTED)

#define GPF_CAN_FAIL (GPF_RAISES | GPF_NOT_EARLY)

#endif
