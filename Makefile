# make          builds build/gpupack
# make run      serves the example cluster and places some pods (PORT=8888)
# make test     runs every test; `make unit` and `make pytest` run one part (PYTEST_ARGS='-k restart')
# make gpu-test checks the agent and the limiter on this machine's GPU (PYTHON=, for its frameworks)
# make unit-arm64  builds for arm64 and runs the C tests under QEMU
# make soak     and `make simulation`, `make planted-bugs` and `make races` hunt for rare faults
#               (docs/internals/testing.md)
# make lint     checks all code; `make format` fixes the layout
# make fuzz     fuzzes each parser (FUZZ_SECONDS=600 each, FUZZ_TARGETS='json watch')
# make bench    measures speed and memory; `make bench-quick` is the daily form
# make install  installs under PREFIX=/usr/local and DESTDIR; `make uninstall` undoes it; `make deb` builds a package
# make image    builds the container image (IMAGE=name:tag, IMAGE_ARCH=arm64)
# make manifests  rewrites deploy/gpupack.yaml from the Helm chart
# Each installs what it lacks. V=1 shows commands, WERROR=1 makes warnings fatal, SANITIZE=thread adds a sanitizer.

BUILD ?= build
PORT ?= 8888
FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
PKG_CONFIG ?= pkg-config
PYTHON ?= /usr/bin/python3

ifdef SANITIZE
CFLAGS ?= -O1 -g -fno-omit-frame-pointer
SANITIZER_FLAGS := -fsanitize=$(SANITIZE) -fno-sanitize-recover=all
else
CFLAGS ?= -O2 -g -flto=auto
endif

MAKEFLAGS += --no-print-directory
ifeq ($(MAKELEVEL),0)
MAKEFLAGS += -j$(shell getconf _NPROCESSORS_ONLN)
endif
ifndef V
.SILENT:
endif
ifneq ($(filter clean format,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif
.DELETE_ON_ERROR:

# pkg-config may not be installed when this file is read, so it is asked once, on first use.
LIBRARIES := libmicrohttpd jansson libcurl gnutls yaml-0.1 libxxhash libprotobuf-c zlib
LIBRARY_CFLAGS = $(eval LIBRARY_CFLAGS := $(shell $(PKG_CONFIG) --cflags $(LIBRARIES)))$(LIBRARY_CFLAGS)
LDLIBS = $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -lcsv -lm -ldl
LANGUAGE_FLAGS = -std=gnu11 -D_GNU_SOURCE -I. -isystem $(BUILD)/generated $(LIBRARY_CFLAGS) $(CPPFLAGS)
# A fused multiply-add rounds differently, so arm64 would otherwise place some pods elsewhere than x86-64 does.
CODE_FLAGS := -ffp-contract=off -pthread -Wall -Wextra -Wshadow -Wformat=2 $(if $(WERROR),-Werror) \
	$(SANITIZER_FLAGS) $(CFLAGS)
COMPILE = $(CC) $(LANGUAGE_FLAGS) $(CODE_FLAGS)
LINK = echo "LINK  $@" && $(CC) $(CODE_FLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

C_FILES := $(sort $(shell find $(wildcard base scoring api ledger report extender agent cli limiter bench tests) -name '*.[ch]'))
SOURCES := $(filter %.c,$(C_FILES))
objects = $(patsubst %.c,$(BUILD)/%.o,$(1))
LIBRARY_OBJECTS := $(call objects,$(filter-out cli/main.c limiter/% bench/% tests/%,$(SOURCES)))
POD_RESOURCES := $(BUILD)/generated/pod_resources.pb-c
FAKE_NVML := $(BUILD)/fakes/libnvidia-ml.so.1
UNIT_HELPERS := $(call objects,$(wildcard tests/support/*.c))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/*/test_*.c))
SIMULATION := $(BUILD)/tests/simulation/simulation
SIMULATION_OBJECTS := $(call objects,$(wildcard tests/simulation/*.c))
# Small programs through which pytest drives one part of the library.
DRIVERS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/drivers/*.c))
FUZZERS := $(FUZZ_TARGETS:%=$(BUILD)/tests/fuzz/fuzz_%)
BENCH_PROGRAMS := $(BUILD)/gpupack-bench $(BUILD)/gpupack $(BUILD)/gpupack-floor
RACE_TESTS := tests/extender/test_bursts.py tests/extender/test_scheduler.py tests/soak/test_soak.py
SHELL_SCRIPTS := .ci/run $(wildcard scripts/*.sh tests/node/*.sh deploy/chart/files/*.sh)
SANITIZED := BUILD=$(BUILD)/sanitized SANITIZE=address,undefined
SYSROOT := $(CURDIR)/.tools/arm64
# Link-time optimisation would cost more than the tests. Without it, gcc warns of branches in xxhash.h that never run.
ARM64 := BUILD=$(BUILD)/arm64 CC='aarch64-linux-gnu-gcc --sysroot=$(SYSROOT)' AR=aarch64-linux-gnu-ar \
	CFLAGS='-O2 -Wno-array-bounds' \
	PKG_CONFIG='env PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) PKG_CONFIG_LIBDIR=$(SYSROOT)/usr/lib/aarch64-linux-gnu/pkgconfig \
	pkg-config'
QEMU := qemu-aarch64 -L $(SYSROOT)
WITH_TOOLS := PATH="$$PATH:$(CURDIR)/.tools/bin"

.PHONY: all objects programs run test unit pytest lint format bench bench-quick bench-decisions bench-bursts bench-memory clean
.PHONY: bench-preemption fakes fuzz run-fuzzers manifests

all: $(BUILD)/gpupack

objects: $(call objects,$(SOURCES))

programs: $(BUILD)/gpupack $(BUILD)/gpupack-floor $(DRIVERS) $(FAKE_NVML)

fakes: $(FAKE_NVML)

needs-%:
	scripts/install-needs.sh $*

# Rewritten only when the flags change, which rebuilds everything.
$(BUILD)/flags: needs-build
	mkdir -p $(@D)
	echo '$(COMPILE) $(LDFLAGS)' | cmp -s - $@ || echo '$(COMPILE) $(LDFLAGS)' >$@

$(BUILD)/%.o: %.c $(BUILD)/flags
	echo "CC    $@"
	mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c $< -o $@

$(UNIT_HELPERS) $(UNIT_TESTS:=.o): | needs-unit

$(POD_RESOURCES).c: agent/pod_resources.proto | needs-build
	mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(POD_RESOURCES).o: $(POD_RESOURCES).c $(BUILD)/flags
	$(COMPILE) -c $< -o $@

# The compiler does not list what the assembler includes.
$(BUILD)/extender/dashboard/dashboard.o: $(wildcard extender/dashboard/*.*)

$(BUILD)/agent/kubelet.o: $(POD_RESOURCES).c

# Never sanitized, so that any build of gpupack can load it.
$(FAKE_NVML): tests/fakes/nvml.c agent/nvml.h | needs-build
	echo "LINK  $@"
	mkdir -p $(@D)
	$(CC) $(LANGUAGE_FLAGS) -O1 -shared -fPIC -o $@ $< $(shell $(PKG_CONFIG) --libs jansson)

$(BUILD)/libgpupack.a: $(LIBRARY_OBJECTS) $(POD_RESOURCES).o
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/gpupack: $(BUILD)/cli/main.o $(BUILD)/libgpupack.a
	$(LINK)

$(BUILD)/gpupack-bench: $(call objects,$(wildcard bench/*.c)) $(BUILD)/libgpupack.a
	$(LINK)

$(BUILD)/gpupack-floor: $(BUILD)/bench/floor/floor.o $(BUILD)/libgpupack.a
	$(LINK)

$(DRIVERS): %: %.o $(BUILD)/libgpupack.a
	$(LINK)

$(UNIT_TESTS): %: %.o $(UNIT_HELPERS) $(BUILD)/libgpupack.a
	$(LINK) -lcmocka

$(FUZZERS): %: %.o $(BUILD)/libgpupack.a
	$(LINK) -fsanitize=fuzzer

# Its objects come first, so its clock, log and API client keep the real ones in the archive from being linked.
$(SIMULATION): $(SIMULATION_OBJECTS) $(BUILD)/libgpupack.a
	$(LINK)

run: $(BUILD)/gpupack needs-run
	GPUPACK=$< $(PYTHON) -m scripts.demo --port $(PORT)

bench-quick: $(BENCH_PROGRAMS)
	$^ quick

bench-decisions: $(BENCH_PROGRAMS)
	$^

# One after another, since they would slow each other.
bench: bench-decisions
	$(MAKE) bench-bursts
	$(MAKE) bench-preemption
	$(MAKE) bench-memory
	$(MAKE) bench-limiter

bench-bursts: $(BUILD)/gpupack $(BUILD)/gpupack-floor needs-test
	GPUPACK=$< $(PYTHON) -m bench.burst --skip-if-missing

bench-preemption: $(BUILD)/gpupack needs-test
	GPUPACK=$< $(PYTHON) -m bench.preemption --skip-if-missing

bench-memory: $(BUILD)/gpupack needs-run
	GPUPACK=$< $(PYTHON) -m bench.memory

test: all unit
	$(MAKE) $(SANITIZED) unit
	$(MAKE) pytest

unit: $(UNIT_TESTS) $(SIMULATION)
	scripts/run-unit-tests.sh $^

.PHONY: unit-arm64 simulation planted-bugs plant-bugs races soak

# The native program is the reference for where pods go.
unit-arm64: $(BUILD)/gpupack needs-unit needs-arm64
	EMULATOR='$(QEMU)' EPISODES=$(or $(EPISODES),10) $(MAKE) $(ARM64) all unit
	scripts/compare-placements.sh $< $(QEMU) $(BUILD)/arm64/gpupack

simulation: $(SIMULATION)
	EPISODES=$(or $(EPISODES),1000) $<

# Without link-time optimisation, so that each bug costs one small compilation.
planted-bugs: needs-run
	$(MAKE) BUILD=$(BUILD)/plain CFLAGS=-O1 plant-bugs

plant-bugs: $(SIMULATION) $(SIMULATION_OBJECTS) $(BUILD)/libgpupack.a
	$(PYTHON) -m scripts.plant_bugs $< '$(COMPILE)' $(filter-out $<,$^) $(LDLIBS)

# Halting at the first race shows it even in a gpupack that the test goes on to kill.
races: needs-build needs-test
	$(MAKE) BUILD=$(BUILD)/threads SANITIZE=thread programs
	TSAN_OPTIONS=halt_on_error=1 GPUPACK=$(BUILD)/threads/gpupack $(PYTHON) -m pytest $(RACE_TESTS) $(PYTEST_ARGS)

soak: $(BUILD)/gpupack needs-test
	GPUPACK=$< $(PYTHON) -m tests.soak $(SOAK_ARGS)

pytest: needs-build needs-test
	$(MAKE) $(SANITIZED) programs
	GPUPACK=$(BUILD)/sanitized/gpupack $(if $(PYTEST_ARGS),,scripts/run-pytest.sh) $(PYTHON) -m pytest $(PYTEST_ARGS)

# clang takes a variable that exists for its cleanup to be unused.
fuzz: needs-build needs-fuzz
	$(MAKE) CC=clang BUILD=$(BUILD)/fuzz SANITIZE=fuzzer-no-link,address,undefined \
		CFLAGS='-O1 -g -fno-omit-frame-pointer -Wno-unused-variable' run-fuzzers

run-fuzzers: $(FUZZERS)
	$(PYTHON) -m tests.fuzz.seeds $(BUILD)/corpora
	scripts/run-fuzzers.sh $(BUILD)/corpora $(FUZZ_SECONDS) $^

lint: $(SOURCES:%.c=$(BUILD)/%.tidy) needs-lint
	clang-format --dry-run --Werror $(C_FILES)
	$(PYTHON) -m scripts.check_includes
	$(WITH_TOOLS) ruff check --quiet
	$(WITH_TOOLS) ruff format --quiet --diff
	shellcheck $(SHELL_SCRIPTS)
	npm run --silent lint
	echo "The linters found nothing."

# clang-tidy counts the warnings that it hid in system headers, so its output is shown only on failure.
$(BUILD)/%.tidy: %.c $(BUILD)/%.o .clang-tidy | needs-unit needs-lint
	echo "TIDY  $<"
	output=$$(clang-tidy --quiet $< -- $(LANGUAGE_FLAGS) 2>&1) || { echo "$$output"; exit 1; }
	touch $@

format: needs-lint
	clang-format -i $(C_FILES)
	$(WITH_TOOLS) ruff check --quiet --select I --fix
	$(WITH_TOOLS) ruff format --quiet

include limiter/limiter.mk
include limiter/check/check.mk
include deploy/package.mk
# The image is built without tests/.
-include tests/gpu/gpu.mk

manifests: needs-chart
	mkdir -p $(BUILD)
	scripts/render-manifests.sh >$(BUILD)/gpupack.yaml
	mv $(BUILD)/gpupack.yaml deploy/gpupack.yaml

clean:
	rm -rf $(BUILD)

-include $(patsubst %.c,$(BUILD)/%.d,$(SOURCES))
