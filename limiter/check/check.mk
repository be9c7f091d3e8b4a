# $(BUILD)/lib is what gets installed in lib/gpupack: the files that pods are given, and the program of `helm test`.
# Included by the Makefile. It covers the compiler's own architecture, and the other if its cross-compiler is installed.

# The second word serves until `make` has installed a compiler.
OWN_ARCHITECTURE := $(if $(filter aarch64%,$(firstword $(shell $(CC) -dumpmachine 2>/dev/null) $(MAKE_HOST))),arm64,amd64)
OTHER_ARCHITECTURE := $(filter-out $(OWN_ARCHITECTURE),amd64 arm64)
OTHER_TRIPLE := $(if $(filter arm64,$(OTHER_ARCHITECTURE)),aarch64,x86_64)-linux-gnu
POD_FILES := $(BUILD)/lib/check-$(OWN_ARCHITECTURE) $(BUILD)/lib/libgpupack-limit-$(OWN_ARCHITECTURE)
ifneq ($(wildcard /usr/bin/$(OTHER_TRIPLE)-gcc),)
# Only the library needs libc's headers.
POD_FILES += $(BUILD)/lib/check-$(OTHER_ARCHITECTURE) \
	$(if $(wildcard /usr/$(OTHER_TRIPLE)/include/errno.h),$(BUILD)/lib/libgpupack-limit-$(OTHER_ARCHITECTURE))
endif
PROBE := $(BUILD)/lib/probe
# These run in other images than ours, or beside the limiter, so they are never sanitized.
POD_FLAGS := -std=gnu11 -Os -s -Wall -Wextra -Wshadow $(if $(WERROR),-Werror)

all programs: $(POD_FILES) $(PROBE)
programs: $(BUILD)/tests/node/allocate

$(BUILD)/lib/%-$(OTHER_ARCHITECTURE): private override CC := $(OTHER_TRIPLE)-gcc

$(BUILD)/lib/check-%: limiter/check/check.c | needs-build
	echo "LINK  $@"
	mkdir -p $(@D)
	$(CC) $(POD_FLAGS) -ffreestanding -fno-stack-protector -fno-pie -no-pie -static -nostdlib -o $@ $<

$(BUILD)/lib/libgpupack-limit-$(OWN_ARCHITECTURE): $(LIMITER)
	install -D $< $@

$(BUILD)/lib/libgpupack-limit-$(OTHER_ARCHITECTURE): $(wildcard limiter/*.[ch]) limiter/limiter.mk
	echo "LINK  $@"
	mkdir -p $(@D)
	$(CC) $(LIMITER_FLAGS) -o $@ $(filter %.c,$^)

$(PROBE): limiter/check/probe.c
$(BUILD)/tests/node/allocate: tests/node/allocate.c
$(PROBE) $(BUILD)/tests/node/allocate: | needs-build
	echo "LINK  $@"
	mkdir -p $(@D)
	$(CC) $(POD_FLAGS) -o $@ $^ -ldl
