# The install script and the update scripts. CONTRIBUTING.md says where a new object goes.

PREVIOUS_VERSION = 0.1.0
SQL_PARTS = $(patsubst %,sql/%.sql,preamble models scoring inspect devices \
	internal grants pinned citus \
	$(addprefix jobs/,tables statements create superuser plan batches records interface) \
	privileges)

SQL_INSTALL = sql/gpuforest--$(EXTVERSION).sql
SQL_UPDATE = sql/gpuforest--$(PREVIOUS_VERSION)--$(EXTVERSION).sql
RELEASED_UPDATES = $(patsubst sql/released/%,sql/%,$(wildcard sql/released/*.sql))
DATA_built = $(SQL_INSTALL) $(sort $(SQL_UPDATE) $(RELEASED_UPDATES))

$(SQL_INSTALL): $(SQL_PARTS)
	cat $^ >$@

$(SQL_UPDATE): sql/update.sql $(SQL_PARTS)
	cat $< >$@
	awk 'FNR == 1 { new = 0 } /^-- Since $(EXTVERSION)/ { new = 1 } new' $(SQL_PARTS) >>$@

sql/%.sql: sql/released/%.sql
	cp $< $@

.PHONY: freeze-update
freeze: freeze-update
freeze-update: $(SQL_UPDATE)
	install -D -m 644 -t sql/released $<
