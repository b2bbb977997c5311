# Each target works alone on a fresh clone, and installs what it needs into $(VENV).

PYTHON ?= python3
VENV ?= .venv

# The tests start many interpreters, which should not each compile flowmr afresh.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet
APT = $(if $(filter 0,$(shell id -u)),,sudo) env DEBIAN_FRONTEND=noninteractive apt-get -qq
APT_INSTALL = $(APT) update && $(APT) install --no-install-recommends
# A stamp in $(VENV) marks each set of packages as installed.
STAMP := $(VENV)/installed-
# Each released commit is unpacked and installed in a directory of its own.
RELEASES := $(patsubst %,$(VENV)/released/%/installed,$(shell cat tests/released/commits.txt))

.PHONY: demo test test-all test-released lint postgresql mariadb chromium hadoop qemu clean
.NOTPARALLEL:

demo: $(STAMP)flowmr
	$(BIN)/python examples/demo.py

test: $(STAMP)flowmr $(STAMP)test
	$(BIN)/pytest -m "not services and not released" --numprocesses=auto --maxprocesses=8 --dist=worksteal

# The tests start their own servers, on loopback. If one of those breaks, the rest would time out.
test-all: test $(STAMP)services postgresql mariadb chromium hadoop
	$(BIN)/pytest -m services --maxfail=3

# What was written for a release, or stored by one, works with the working tree.
test-released: $(STAMP)flowmr $(STAMP)test $(RELEASES)
	$(BIN)/pytest -m released tests/released --numprocesses=2 --dist=loadfile

lint: $(STAMP)flowmr $(STAMP)test $(STAMP)lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

postgresql:
	@command -v initdb || ls /usr/lib/postgresql/*/bin/initdb || { $(APT_INSTALL) $@; }

mariadb:
	@command -v mariadbd || ls /usr/sbin/mariadbd || { $(APT_INSTALL) mariadb-server-core; }

chromium:
	@command -v chromium || { $(APT_INSTALL) $@; }

hadoop: $(STAMP)hadoop

qemu:
	@command -v qemu-aarch64 && command -v aarch64-linux-gnu-gcc || \
		{ $(APT_INSTALL) qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross; }

clean:
	rm -rf $(VENV) build dist flowmr.egg-info flowmr/kernels/*.so

# Dependency groups need pip 25.1.
$(STAMP)pip:
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) "pip>=25.1"
	@touch $@

$(STAMP)flowmr: $(STAMP)pip pyproject.toml setup.py $(shell find flowmr/kernels/c -type f)
	$(INSTALL) --editable .
	@touch $@

$(STAMP)test $(STAMP)services $(STAMP)lint: $(STAMP)%: $(STAMP)pip pyproject.toml
	$(INSTALL) --group $*
	@touch $@

$(STAMP)hadoop: tests/support/pom.xml
	@command -v mvn && command -v javac || { $(APT_INSTALL) maven default-jdk-headless; }
	rm -rf $(VENV)/hadoop
	mvn --batch-mode --quiet --file $< -DoutputDirectory=$(abspath $(VENV))/hadoop \
		org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
	@touch $@

# This needs the commit in the clone's history, which a shallow clone may lack.
$(RELEASES): $(VENV)/released/%/installed: | $(STAMP)pip
	rm -rf $(@D)
	mkdir -p $(@D)/source
	git archive --output $(@D)/source.tar $*
	tar -xf $(@D)/source.tar -C $(@D)/source
	$(INSTALL) --no-deps --target $(@D)/site $(@D)/source
	@touch $@
