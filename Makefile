# Short names for the common jobs. CMake does the building.
#
#   make            build/gradyn and build/libgradyn.so
#   make run        install missing tools, build, and evaluate the example model
#   make test       install missing tools, build, and run the tests
#   make sanitize   the tests under AddressSanitizer and UndefinedBehaviorSanitizer
#   make lint       clang-format, clang-tidy, ruff and mypy
#   make install    the command, the library and its header, under PREFIX
#   make clean

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc 2>/dev/null || echo 2)
CMAKE_FLAGS ?=

MAKEFLAGS += --no-print-directory
CONFIGURE = cmake -S . --log-level=WARNING $(CMAKE_FLAGS)

.PHONY: all run test sanitize lint install clean
.NOTPARALLEL:

all:
	$(CONFIGURE) -B $(BUILD)
	cmake --build $(BUILD) -j $(JOBS) --target gradyn_command gradyn_shared

run:
	@tools/setup.sh build
	@$(MAKE) all
	$(BUILD)/gradyn eval examples/silicon.onnx examples/silicon.extxyz

test:
	@tools/setup.sh test
	$(CONFIGURE) -B $(BUILD) -DGRADYN_TESTS=ON
	cmake --build $(BUILD) -j $(JOBS)
	cd $(BUILD) && ctest -j $(JOBS) --output-on-failure

sanitize:
	@$(MAKE) test BUILD=$(BUILD)/sanitize CMAKE_FLAGS="$(CMAKE_FLAGS) -DGRADYN_SANITIZE=ON"

lint:
	@tools/setup.sh lint
	$(CONFIGURE) -B $(BUILD) -DGRADYN_TESTS=ON
	tools/lint.sh $(BUILD) $(JOBS)

install: all
	cmake --install $(BUILD) --prefix $(PREFIX)

clean:
	rm -rf $(BUILD)
