# Installing and packaging; included by the Makefile. docs/reference/packages.md lists what goes where.

PREFIX ?= /usr/local
DEB_MAINTAINER ?= The gpupack project

INSTALLED_BIN = $(DESTDIR)$(PREFIX)/bin
INSTALLED_DATA = $(DESTDIR)$(PREFIX)/share/gpupack
INSTALLED_DOCS = $(DESTDIR)$(PREFIX)/share/doc/gpupack
DEPLOY_FILES = $(filter-out deploy/package.mk deploy/Containerfile%,$(shell find -L deploy -type f))
DOC_FILES = README.md CHANGELOG.md LICENSE $(shell find docs -type f)
DEB_ROOT = $(abspath $(BUILD))/deb/debian/gpupack

# $(call install_files,FILES,DIRECTORY) keeps each file's path.
install_files = for file in $(1); do install -D -m 644 "$$file" "$(2)/$$file" || exit; done

.PHONY: install uninstall deb

# Helm renders every template that it finds, so the files of an older version must go.
install: $(BUILD)/gpupack
	rm -rf "$(INSTALLED_DATA)" "$(INSTALLED_DOCS)"
	install -D -m 755 $< "$(INSTALLED_BIN)/gpupack"
	ln -sf gpupack "$(INSTALLED_BIN)/kubectl-gpupack"
	$(call install_files,$(DEPLOY_FILES),$(INSTALLED_DATA))
	$(call install_files,$(DOC_FILES),$(INSTALLED_DOCS))
	ln -s ../../gpupack/deploy "$(INSTALLED_DOCS)/deploy"
	echo "Installed $(INSTALLED_BIN)/gpupack"

uninstall:
	rm -f "$(INSTALLED_BIN)/gpupack" "$(INSTALLED_BIN)/kubectl-gpupack"
	rm -rf "$(INSTALLED_DATA)" "$(INSTALLED_DOCS)"

deb: $(BUILD)/gpupack needs-deb
	rm -rf "$(BUILD)/deb"
	$(MAKE) install DESTDIR="$(DEB_ROOT)" PREFIX=/usr >/dev/null
	scripts/make-deb.sh "$(DEB_ROOT)" "$(abspath $(BUILD))" "$(DEB_MAINTAINER)"
