# make sqlsmith: random queries over views that score, each run with batching and without.

SQLSMITH_SECONDS = 120
SQLSMITH_SEED = 1

.PHONY: sqlsmith
sqlsmith: all
	@$(TEST_ENV) SQLSMITH_SECONDS=$(SQLSMITH_SECONDS) SQLSMITH_SEED=$(SQLSMITH_SEED) \
		scripts/with-server $(PYTHON) -m pytest --quiet --capture=no test/sqlsmith
