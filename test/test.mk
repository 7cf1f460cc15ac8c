# make test, and a target for each suite. CONTRIBUTING.md describes them.

# PGXS has set this to the Python that the server was built with.
PYTHON = $(firstword $(wildcard .venv/bin/python) python3)

UNIT_SOURCES = $(wildcard test/unit/test_*.c)
UNIT_PROGRAMS = $(patsubst test/unit/%.c,build/unit/%,$(UNIT_SOURCES))
UNIT_SUPPORT = $(patsubst %.c,%.o,$(filter-out $(UNIT_SOURCES),$(wildcard test/unit/*.c)))
UNIT_OBJS = $(UNIT_SOURCES:.c=.o) $(UNIT_SUPPORT)
EXTRA_CLEAN += $(UNIT_OBJS) $(UNIT_OBJS:.o=.d)
-include $(UNIT_OBJS:.o=.d)
$(UNIT_OBJS): build/checks-choice

$(UNIT_PROGRAMS): build/unit/%: test/unit/%.o $(UNIT_SUPPORT) $(CORE_OBJS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $^ $(LDFLAGS) -lcmocka $(CORE_LIBS) -pthread

# The longest come first, for make -j.
SERVER_SUITES = server python pgtap regress isolation
SUITES = unit $(SERVER_SUITES)
INSTALLED_SUITES = regress isolation pgtap
TEST_ENV = PG_CONFIG='$(PG_CONFIG)' PYTHON='$(PYTHON)'

.PHONY: test test-postgres $(SUITES:%=test-%) $(SUITES:%=run-suite-%)

test: $(SUITES:%=run-suite-%)
	@test/run summary $(SUITES)

# The suites whose outcome can depend on the server's version.
VERSION_SUITES = $(filter-out python,$(SERVER_SUITES))
test-postgres: $(VERSION_SUITES:%=run-suite-%)
	@test/run summary $(VERSION_SUITES)

$(SUITES:%=test-%): test-%: run-suite-%
	@test/run summary $*

run-suite-unit: $(foreach program,$(UNIT_PROGRAMS),$(if $(findstring $(or $(ONLY),test_),$(notdir $(program))),$(program)))
	@test/run unit $^

$(SERVER_SUITES:%=run-suite-%): run-suite-%: all
	@$(TEST_ENV) scripts/with-server test/run $*

# Tests the installed extension, in databases of its own on the server that PGHOST names.
installcheck:
	@for suite in $(INSTALLED_SUITES); do PATH='$(bindir)':"$$PATH" $(TEST_ENV) test/run $$suite; done
	@test/run summary $(INSTALLED_SUITES)
