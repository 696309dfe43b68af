# A thin front for CMake: `cmake --preset release` and `ctest --preset release` work as well.

JOBS ?= $(shell nproc)

.PHONY: build test demo lint format configure clean

build: configure
	cmake --build --preset release -j $(JOBS) --target ncc ncc-opt ncc-run ptxsim

test: configure
	scripts/install-packages test
	cmake --build --preset release -j $(JOBS)
	ctest --preset release -j $(JOBS)

# DATA=file trains on a text of your own. The shell reads it, so any file name is safe.
demo: configure
	cmake --build --preset release -j $(JOBS) --target ncc
	scripts/demo $${DATA:+"$$DATA"}

# clang-tidy needs the generated headers and the precompiled one.
lint: configure
	scripts/install-packages lint
	cmake --build --preset release -j $(JOBS)
	JOBS=$(JOBS) scripts/lint

format:
	scripts/install-packages lint
	scripts/lint --format

configure:
	@scripts/install-packages build
	@test -f build/build.ninja || cmake --preset release

clean:
	rm -rf build
