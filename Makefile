BUILD ?= build
CFLAGS ?= -O2 -g
LIBRARIES := libmicrohttpd jansson libcurl gnutls yaml-0.1
PROJECT_CFLAGS := -std=gnu11 -D_GNU_SOURCE -I. -pthread -Wall -Wextra -Wshadow -Wformat=2
LDLIBS = $(shell pkg-config --libs $(LIBRARIES)) -lm -pthread

SOURCES := $(shell find scoring api extender -name '*.c')
OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(filter-out extender/main.c,$(SOURCES)))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))

$(BUILD)/gpupack: $(BUILD)/extender/main.o $(BUILD)/libgpupack.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LDLIBS) -o $@

$(BUILD)/libgpupack.a: $(OBJECTS)
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(UNIT_TESTS): %: %.o $(BUILD)/libgpupack.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -lcmocka $(LDLIBS) -o $@

unit: $(UNIT_TESTS)
	@for test in $^; do $$test || exit; done

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
