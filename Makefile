# Ray and ONNX Runtime have no build for a newer Python than the one in .python-version. The core alone needs neither.
PYTHON ?= python$(shell cat .python-version)
CORE_PYTHON ?= python3.15
BIN = .venv/bin
PYTEST = pytest -q -n 2 --dist loadgroup

.PHONY: demo test test-core lint

demo: .venv/installed
	$(BIN)/cenas-nas search --data digits --out runs/demo

test: .venv/installed
	$(BIN)/$(PYTEST)

test-core: .venv-core/installed
	.venv-core/bin/$(PYTEST) tests/core

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# $(call install,INTERPRETER,EXTRA)
define install
	@$(1) -c '' 2> /dev/null || { echo "$(1) is needed: get it from python.org, or with 'uv python install $(1:python%=%)'."; exit 1; }
	$(1) -m venv --clear $(@D)
	$(@D)/bin/pip install -q -e ".[$(2)]"
	touch $@
endef

.venv/installed: pyproject.toml .python-version
	$(call install,$(PYTHON),dev)

.venv-core/installed: pyproject.toml
	$(call install,$(CORE_PYTHON),test)
