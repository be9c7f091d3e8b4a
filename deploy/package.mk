# Installing and packaging; included by the Makefile. docs/reference/packages.md lists what goes where.

PREFIX ?= /usr/local
DEB_MAINTAINER ?= The gpupack project
# The chart's default tag.
IMAGE_VERSION = $(shell sed -n 's/^appVersion: *//p' deploy/chart/Chart.yaml | tr -d '"')
IMAGE ?= gpupack:$(IMAGE_VERSION)

INSTALLED_BIN = $(DESTDIR)$(PREFIX)/bin
INSTALLED_LIB = $(DESTDIR)$(PREFIX)/lib/gpupack
INSTALLED_DATA = $(DESTDIR)$(PREFIX)/share/gpupack
INSTALLED_DOCS = $(DESTDIR)$(PREFIX)/share/doc/gpupack
DEPLOY_FILES = $(filter-out deploy/package.mk deploy/Containerfile%,$(shell find -L deploy -type f))
DOC_FILES = README.md CHANGELOG.md LICENSE $(shell find docs -type f)
IMAGE_SOURCES = $(shell find base scoring api ledger report extender agent cli limiter -type f) Makefile deploy/package.mk \
	$(wildcard deploy/Containerfile*) deploy/chart/Chart.yaml \
	scripts/build-image.sh scripts/install-needs.sh scripts/make-deb.sh
DEB_ROOT = $(abspath $(BUILD))/deb/debian/gpupack

# $(call install_files,FILES,DIRECTORY) keeps each file's path.
install_files = for file in $(1); do install -D -m 644 "$$file" "$(2)/$$file" || exit; done

.PHONY: install uninstall deb image

# Helm renders every template that it finds, so the files of an older version must go.
install: $(BUILD)/gpupack $(POD_FILES) $(PROBE)
	rm -rf "$(INSTALLED_LIB)" "$(INSTALLED_DATA)" "$(INSTALLED_DOCS)"
	install -D -m 755 $< "$(INSTALLED_BIN)/gpupack"
	ln -sf gpupack "$(INSTALLED_BIN)/kubectl-gpupack"
	install -D -m 755 -t "$(INSTALLED_LIB)" $(POD_FILES) $(PROBE)
	$(call install_files,$(DEPLOY_FILES),$(INSTALLED_DATA))
	$(call install_files,$(DOC_FILES),$(INSTALLED_DOCS))
	ln -s ../../gpupack/deploy "$(INSTALLED_DOCS)/deploy"
	echo "Installed $(INSTALLED_BIN)/gpupack"

uninstall:
	rm -f "$(INSTALLED_BIN)/gpupack" "$(INSTALLED_BIN)/kubectl-gpupack"
	rm -rf "$(INSTALLED_LIB)" "$(INSTALLED_DATA)" "$(INSTALLED_DOCS)"

deb: $(BUILD)/gpupack $(POD_FILES) $(PROBE) needs-deb
	rm -rf "$(BUILD)/deb"
	$(MAKE) install DESTDIR="$(DEB_ROOT)" PREFIX=/usr >/dev/null
	scripts/make-deb.sh "$(DEB_ROOT)" "$(abspath $(BUILD))" "$(DEB_MAINTAINER)"

image:
	scripts/build-image.sh "$(IMAGE)" $(if $(IMAGE_ARCH),--platform=linux/$(IMAGE_ARCH)) \
		$(if $(IMAGE_BASE),--build-arg=BASE=$(IMAGE_BASE)) $(IMAGE_FLAGS)

# What tests/node runs. Its manual may be stale, so that a change to the docs costs no new image.
$(BUILD)/image/gpupack.tar: $(BUILD)/image/base.tar $(IMAGE_SOURCES) | needs-test-image
	echo "IMAGE $@"
	scripts/test-image.sh build $< $@ localhost/gpupack:$(IMAGE_VERSION)

$(BUILD)/image/base.tar: scripts/test-image.sh | needs-test-image
	echo "IMAGE $@"
	mkdir -p $(@D)
	scripts/test-image.sh base $@
