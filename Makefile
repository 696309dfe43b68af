# A thin front for CMake: `cmake --preset release` and `ctest --preset release` work as well.

JOBS ?= $(shell nproc)

PREFIX ?= /usr/local

.PHONY: build test test-downloads test-newest-jax test-packages demo install deb wheel lint format configure clean

build: configure
	cmake --build --preset release -j $(JOBS) --target installable ptxsim ptxsim-nccl

# PyTorch is downloaded while the compiler builds.
test: configure
	scripts/install-packages test
	scripts/install-ptxas
	scripts/test-python --install & installer=$$!; \
	cmake --build --preset release -j $(JOBS); built=$$?; \
	wait $$installer && exit $$built
	ctest --preset release -j $(JOBS)

# The tests that fetch models from Hugging Face.
test-downloads: build
	scripts/install-packages test
	scripts/test-python --install
	build/venv-test/bin/pip install --quiet -r python/requirements-downloads.txt
	scripts/test-python -m download

test-newest-jax: build
	scripts/test-newest-jax

test-packages: deb
	scripts/install-packages test
	scripts/install-packages bare
	scripts/test-packages

install: build
	cmake --install build --strip --prefix "$(PREFIX)"

deb: build
	scripts/install-packages deb
	cd build && cpack

wheel:
	scripts/install-packages build
	scripts/install-packages python
	python3 -m venv build-wheel/venv
	build-wheel/venv/bin/pip wheel --no-deps --wheel-dir build .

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
	rm -rf build build-wheel
