# make sqlsmith: random queries over views that score, each run with batching and without.

SQLSMITH_SECONDS = 120
SQLSMITH_SEED = 1

.PHONY: sqlsmith
sqlsmith: all
	@$(TEST_ENV) PYTHONPATH=test scripts/with-server $(PYTHON) test/sqlsmith/compare.py \
		$(SQLSMITH_SECONDS) $(SQLSMITH_SEED)
