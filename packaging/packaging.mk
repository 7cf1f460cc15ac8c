# Releases: the source archive, the Debian package, and the checks that they install and upgrade.

DIST_NAME = $(EXTENSION)-$(EXTVERSION)
TARBALL = dist/$(DIST_NAME).tar.gz
DEB_PACKAGE = postgresql-$(MAJORVERSION)-$(EXTENSION)
DEB = dist/$(DEB_PACKAGE)_$(EXTVERSION)-1_$(shell dpkg --print-architecture).deb
EXTRA_CLEAN += dist

# The package has the paths of the server it is built for, so it needs one of Debian's own.
DEBIAN_SERVER = $(filter /usr/lib/postgresql/%,$(bindir))

.PHONY: dist deb test-packages test-upgrade freeze

# Of the last commit. PGXN takes the zip file.
dist:
	@mkdir -p dist
	git archive --prefix=$(DIST_NAME)/ --output=$(TARBALL) HEAD
	git archive --prefix=$(DIST_NAME)/ --output=dist/$(DIST_NAME).zip HEAD

deb: all
	$(if $(DEBIAN_SERVER),,$(error make deb needs a PostgreSQL from a Debian package; set PG_CONFIG))
	rm -rf build/deb
	$(MAKE) install DESTDIR='$(CURDIR)/build/deb/root'
	packaging/build-deb build/deb $(DEB_PACKAGE) $(EXTVERSION)-1 $(MAJORVERSION) $(DEB)

test-packages: all dist $(if $(DEBIAN_SERVER),deb)
	+$(TEST_ENV) scripts/with-server packaging/check-packages $(TARBALL) $(if $(DEBIAN_SERVER),$(DEB))

# pg_upgrade from the PostgreSQL of OLD_PG_CONFIG to that of PG_CONFIG.
test-upgrade: all
	$(if $(OLD_PG_CONFIG),,$(error set OLD_PG_CONFIG to the pg_config of the older PostgreSQL))
	+$(TEST_ENV) packaging/check-upgrade '$(OLD_PG_CONFIG)'

# Records what this version stores, for every later version's tests to open.
freeze: all
	$(TEST_ENV) PYTHONPATH=test:python scripts/with-server $(PYTHON) -m support.freeze $(EXTVERSION)
