# What Debian lacks comes from conda-forge, and only `make test-full` asks for it.
# $(call conda_install,DIRECTORY,ARGUMENTS) is a line of a recipe. micromamba needs a home that it can write to.
conda_install = command -v micromamba >/dev/null || { echo "$@ comes from conda-forge: install micromamba" >&2; exit 1; }; \
	[ -w "$$HOME" ] || { export HOME=$(abspath $(BUILD))/conda-home && mkdir -p "$$HOME"; }; \
	micromamba create -q -y -p $(abspath $(1)) --override-channels -c conda-forge $(2)
