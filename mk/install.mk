# `make install` (DESTDIR, PREFIX) and `make deb`. The configuration is in /etc whatever the prefix.
PREFIX ?= /usr/local
DEB := $(BUILD)/tracerd_$(VERSION)_amd64.deb

.PHONY: install deb

install: all
	packaging/install.sh '$(BUILD)' '$(DESTDIR)' '$(PREFIX)'

deb: $(DEB)

$(DEB): $(BUILD)/tracerd $(BUILD)/tracectl $(shell find packaging systemd docs $(wildcard include) -type f)
	packaging/deb.sh '$(BUILD)' $(VERSION) $@

# `make docs` rewrites the page that is generated from the event table.
.PHONY: docs
docs: $(BUILD)/tracectl
	$< events --markdown >$(BUILD)/events.md
	cp $(BUILD)/events.md docs/events.md
