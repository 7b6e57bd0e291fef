#!/bin/sh
# Usage: private-store.sh DIRECTORY ADDRESS PORT [CERTIFICATE KEY]
# Becomes a ClickHouse server for tests and the demo, with its data in DIRECTORY. ADDRESS is a loopback address. The user
# `default` has the password $TRACERD_STORE_PASSWORD. With a certificate, it speaks HTTPS in place of HTTP.
# It logs "Ready for connections" on standard error.
set -eu
PATH=$PATH:/usr/sbin

mkdir -p "$1"
cd "$1"
if [ $# -gt 3 ]; then
	listen="<https_port>$3</https_port>
	<openSSL><server><certificateFile>$4</certificateFile><privateKeyFile>$5</privateKeyFile>
	<verificationMode>none</verificationMode></server></openSSL>"
else
	listen="<http_port>$3</http_port>"
fi

cat >config.xml <<EOF
<yandex>
	<logger><level>information</level><console>1</console></logger>
	<listen_host>$2</listen_host>
	$listen
	<path>./data/</path>
	<tmp_path>./tmp/</tmp_path>
	<mark_cache_size>268435456</mark_cache_size>
	<users_config>users.xml</users_config>
</yandex>
EOF
cat >users.xml <<EOF
<yandex>
	<profiles><default/></profiles>
	<quotas><default/></quotas>
	<users><default>
		<password_sha256_hex>$(printf %s "$TRACERD_STORE_PASSWORD" | sha256sum | cut -d ' ' -f 1)</password_sha256_hex>
		<networks><ip>127.0.0.0/8</ip></networks>
		<profile>default</profile>
		<quota>default</quota>
	</default></users>
</yandex>
EOF
exec clickhouse-server --config-file=config.xml
