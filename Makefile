# Short names for the common jobs. CMake does the building.
#
#   make               build/gradyn and build/libgradyn.so
#   make run           install missing tools, build, and run a short simulation of silicon
#   make test          install missing tools, build, and test the library and the command
#   make sanitize      those tests under AddressSanitizer and UndefinedBehaviorSanitizer; TESTS=unit picks some
#   make test-onnx     ONNX's own operator tests, through the Python package
#   make test-jax      StableHLO functions against JAX, from Python and from C
#   make test-files    exchange trajectories and structures with MDAnalysis and ASE, through chemfiles too
#   make test-python   build a wheel, install it in a new environment, and test it with ASE
#   make test-torch    test TorchSim and TorchMD; needs micromamba
#   make test-export   test every exporter against its real package, slow tests included; needs micromamba
#   make test-hosts    build a LAMMPS, and test the plugin, the KIM driver and the i-PI client
#   make test-wheel    the wheel with no compiler, with stock LAMMPS and in the recipes; needs micromamba
#   make wheel         a wheel for any Linux with glibc 2.28, in build/dist
#   make lint          the layers of includes, unique type names, clang-format, clang-tidy, ruff and mypy
#   make install       the command, the library and its header, under PREFIX
#   make clean

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc 2>/dev/null || echo 2)
CMAKE_FLAGS ?=

MAKEFLAGS += --no-print-directory
CONFIGURE = cmake -S . --log-level=WARNING $(CMAKE_FLAGS)

.PHONY: all run test sanitize test-onnx test-jax test-files test-python test-torch test-export test-hosts test-wheel wheel lint install clean
.NOTPARALLEL:

all:
	$(CONFIGURE) -B $(BUILD)
	cmake --build $(BUILD) -j $(JOBS) --target gradyn_command gradyn_shared

run:
	@tools/setup.sh build
	@$(MAKE) all
	$(BUILD)/gradyn md examples/silicon.onnx examples/silicon.extxyz --ensemble nvt --temperature 600 --steps 2000 --timestep 1

test:
	@tools/setup.sh test
	$(CONFIGURE) -B $(BUILD) -DGRADYN_TESTS=ON
	cmake --build $(BUILD) -j $(JOBS)
	cd $(BUILD) && ctest -j $(JOBS) --output-on-failure --no-tests=error $(if $(TESTS),-L $(TESTS))
	@tools/skipped.py $(BUILD)/Testing/Temporary/LastTest.log

sanitize:
	@$(MAKE) test BUILD=$(BUILD)/sanitize CMAKE_FLAGS="$(CMAKE_FLAGS) -DGRADYN_SANITIZE=ON"

test-python test-torch:
	@tools/setup.sh python
	$(CONFIGURE) -B $(BUILD) -DGRADYN_TESTS=ON
	tests/python/run.sh $(if $(filter test-torch,$@),torch,quick) $(BUILD)

test-onnx:
	@tools/setup.sh python
	@$(MAKE) all
	tests/onnx/run.sh $(BUILD)

test-jax:
	@tools/setup.sh python
	@$(MAKE) all
	tests/jax/run.sh $(BUILD)

test-files:
	@tools/setup.sh python
	@$(MAKE) all
	tests/files/run.sh $(BUILD)

test-export:
	@tools/setup.sh python
	@$(MAKE) all
	tests/export/run.sh all

test-hosts:
	@tools/setup.sh hosts
	@$(MAKE) all
	tests/hosts/run.sh $(BUILD)

test-wheel:
	@tools/setup.sh python
	tests/wheel/run.sh all

wheel:
	@tools/setup.sh python
	tools/build_wheel.sh $(BUILD)/dist

lint:
	@tools/setup.sh lint
	$(CONFIGURE) -B $(BUILD) -DGRADYN_TESTS=ON
	tools/lint.sh $(BUILD) $(JOBS)

install: all
	cmake --install $(BUILD) --prefix $(PREFIX)

clean:
	rm -rf $(BUILD)
