# `make gpu-test`; included by the Makefile. docs/internals/testing.md describes it.

GPU_TEST_FILES = $(BUILD)/gpupack $(LIMITER)
# The frameworks are usually in an environment that is first in PATH, and not in the system's Python.
GPU_TEST_PYTHON = $(if $(filter file,$(origin PYTHON)),python3,$(PYTHON))
GPU_TEST_PROGRAM_SOURCES = base scoring api ledger report extender agent cli
# $(call newer_than,FILE,FOLDERS) is a shell test.
newer_than = [ -n "$$(find $(2) -type f -newer $(1) | head -n 1)" ]

.PHONY: gpu-test gpu-test-files gpu-test-libs

gpu-test: gpu-test-files
	$(GPU_TEST_PYTHON) -m tests.gpu --program $(BUILD)/gpupack --limiter $(LIMITER) $(GPU_TEST_ARGS)

# The built files are no prerequisites, since their rules install packages and want the objects. A machine that they
# were copied to may have neither, and copying may have changed the files' times.
gpu-test-files:
	if ! ls $(GPU_TEST_FILES) >/dev/null 2>&1; then \
		$(MAKE) $(GPU_TEST_FILES); \
	elif $(call newer_than,$(BUILD)/gpupack,$(GPU_TEST_PROGRAM_SOURCES)) || \
		$(call newer_than,$(LIMITER),limiter); then \
		if [ -f $(BUILD)/flags ] && { $(CC) --version && $(PKG_CONFIG) --exists $(LIBRARIES); } >/dev/null 2>&1; then \
			$(MAKE) --assume-old=needs-build $(GPU_TEST_FILES); \
		else \
			echo "Some sources are newer than the files in $(BUILD), which were built elsewhere and are tested as they are."; \
		fi; \
	fi

# For a machine that lacks the program's libraries. The C library's own parts work only with their own loader.
gpu-test-libs: $(BUILD)/gpupack
	rm -rf $(BUILD)/$@ && mkdir $(BUILD)/$@
	ldd $< | awk '$$2 == "=>" && $$1 !~ /^lib(c|m|dl|rt|pthread|resolv)\.so/ { print $$3 }' | xargs cp -t $(BUILD)/$@
