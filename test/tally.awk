# Reads TAP, in which a line "@@ NAME" opens each program's output and "@@exit N" may close it.
# Prints a line a program, with all its output if it failed, and appends "passed failed skipped" to
# the file `tally`. A program also fails by missing its plan, exiting badly or hitting an SQL error.

function finish(ran) {
	if (name == "")
		return
	ran = passed + failed + skipped
	if (!failed && (broken || !plans || ran != planned)) {
		output = output sprintf("    stopped or raised an error: ran %d of %d\n", ran, planned)
		failed = 1
	}
	printf "%-7s %s (%d)\n", (failed ? "FAILED" : passed ? "ok" : "skipped"), name, ran
	printf "%s", (failed ? output : skips)
	fflush()
	print passed + 0, failed + 0, skipped + 0 >>tally
	passed = failed = skipped = planned = plans = broken = 0
	output = skips = ""
}

/^@@ / { finish(); name = substr($0, 4); next }
/^@@exit / { broken = broken || $2 != 0; next }
/^(not )?ok .*# *(SKIP|skip|TODO)/ { skipped++; skips = skips "    " substr($0, index($0, "#")) "\n"; next }
/^ok / { passed++; next }
/^not ok / { failed++ }
/^1\.\.[0-9]+/ { plans++; planned += substr($1, 4); next }
/^(psql:[^ ]* )?(ERROR|FATAL|error):/ { broken = 1 }
{ output = output "    " $0 "\n" }
END { finish() }
