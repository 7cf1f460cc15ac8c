# make demo scores a million generated payments on a throwaway server.

.PHONY: demo
demo:
	@echo 'Building...'
	@$(MAKE) --silent $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc)) all
	@PG_CONFIG='$(PG_CONFIG)' scripts/with-server -c shared_buffers=256MB \
		psql --no-psqlrc --quiet -v rows=$(or $(ROWS),1000000) -f demo/demo.sql
