# shellcheck shell=bash disable=SC2034
# Installs the outside programs that tests need, and says in variables where they are.

as_root=()
[[ $EUID -eq 0 ]] || as_root=(sudo)

# Installs those of the Debian packages given that are missing.
apt_install() {
    local package missing=()
    for package; do
        [[ $(dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null) == *'ok installed' ]] ||
            missing+=("$package")
    done
    if ((${#missing[@]})); then
        "${as_root[@]}" apt-get update
        "${as_root[@]}" apt-get install --yes --no-install-recommends "${missing[@]}"
    fi
}

# The second line builds librdkafka.
packages=(mosquitto mosquitto-clients curl chromium graphviz sqlite3 openssl
    g++ make pkg-config libssl-dev zlib1g-dev libcurl4-openssl-dev)
command -v javac >/dev/null || packages+=(default-jdk-headless)
apt_install "${packages[@]}"

nats=$PWD/target/nats
if [[ ! -x $nats/usr/sbin/nats-server ]]; then
    "${as_root[@]}" apt-get update
    .ci/unpack-nats "$nats"
fi
export PATH=$nats/usr/sbin:$PATH
nats-server --version

debian_rabbitmq=$PWD/target/rabbitmq-debian
if [[ ! -d $debian_rabbitmq/usr ]]; then
    "${as_root[@]}" apt-get update
    .ci/unpack-rabbitmq "$debian_rabbitmq"
fi
export BFSIENA_RABBITMQ_DEBIAN=$debian_rabbitmq

skipped=()

# Only conda-forge has a RabbitMQ with SQL filters. It installs in seconds.
rabbitmq=$PWD/target/rabbitmq
if [[ ! -d $rabbitmq/lib/rabbitmq ]] && command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$rabbitmq" --override-channels \
        --channel conda-forge rabbitmq-server=4.2
fi
if [[ -d $rabbitmq/lib/rabbitmq ]]; then
    export BFSIENA_RABBITMQ=$rabbitmq
else
    echo "micromamba is missing, so nothing is run against RabbitMQ 4.2" >&2
    skipped+=(--skip of_conda_forge)
fi

# Queries are compared with DuckDB's answers, places with those of GEOS and GeographicLib, and MQTT
# is tested with paho.
python=$PWD/target/python
[[ -x $python/bin/pip ]] || python3 -m venv "$python"
"$python/bin/pip" install --quiet duckdb==2.0.1 geographiclib==2.1 maturin==1.17.1 mypy==2.5.0 \
    nats-py==2.17.0 paho-mqtt==2.2.0 pytest==9.2.0 pytest-timeout==2.4.0 ruff==0.17.8 shapely==2.2.0
export BFSIENA_PYTHON=$python/bin/python

# Flink's jars are all that the tests need of it, and its makers package them apart.
"$python/bin/pip" install --quiet --no-deps apache-flink-libraries==2.3.0
site_packages=$("$BFSIENA_PYTHON" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
export BFSIENA_FLINK=$site_packages/pyflink
