# The memory limiter, its fake driver and its benchmark; included by the Makefile. See docs/internals/limiter.md.

LIMITER := $(BUILD)/libgpupack-limit.so
FAKE_CUDA := $(BUILD)/fakes/libcuda.so.1
# CFLAGS does not apply, since a sanitizer, a stack protector or a fortified call would each need a library.
LIMITER_FLAGS = -std=gnu11 -D_GNU_SOURCE -U_FORTIFY_SOURCE -I. -Os -Wall -Wextra -Wshadow $(if $(WERROR),-Werror) \
	-ffreestanding -fno-stack-protector -fvisibility=hidden -fPIC -shared -nostdlib \
	$(if $(filter aarch64%,$(shell $(CC) -dumpmachine)),-mno-outline-atomics) \
	-Wl,-Bsymbolic,--no-undefined,--hash-style=both,-z,now,-z,noexecstack,-z,nodelete,-z,norelro,--strip-all

.PHONY: limiter bench-limiter

all programs limiter: $(LIMITER)
programs fakes: $(FAKE_CUDA)

$(LIMITER): $(wildcard limiter/*.[ch]) limiter/limiter.mk | needs-build
	echo "LINK  $@"
	mkdir -p $(@D)
	$(CC) $(LIMITER_FLAGS) -o $@ $(filter %.c,$^)

# Never sanitized, so that any program can load it.
$(FAKE_CUDA): $(wildcard tests/fakes/cuda*.[ch]) limiter/cuda.h | needs-build
	echo "LINK  $@"
	mkdir -p $(@D)
	$(CC) -std=gnu11 -D_GNU_SOURCE -I. -O1 -pthread -fvisibility=hidden -fPIC -shared \
		-Wl,-Bsymbolic,-soname,libcuda.so.1 -o $@ $(filter %.c,$^)

$(FAKE_NVML): tests/fakes/cuda_count.h

$(BUILD)/limiter-bench: tests/limiter/programs/bench.c $(FAKE_CUDA)
	echo "LINK  $@"
	$(CC) -std=gnu11 -D_GNU_SOURCE -I. -O2 -o $@ $^

bench-limiter: $(BUILD)/limiter-bench $(LIMITER)
	FAKE_CUDA_CARDS=GPU-0a:81920 GPUPACK_MEMORY_MIB=40960 LD_LIBRARY_PATH=$(BUILD)/fakes \
		LD_PRELOAD=$(abspath $(LIMITER)) $<
