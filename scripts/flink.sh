#!/usr/bin/env bash
# A Flink cluster on loopback: a job manager, a task manager with two slots, and Beam's job server.
# Each slot runs Python in a process of its own, with this shell's environment.
#
#   eval "$(scripts/flink.sh start)"            # exports the three FLINK_ variables below
#   shardwright build clips/ out/ $FLINK_FLAGS --shared-disk
#   scripts/flink.sh stop
#
# FLINK_FLAGS use that job server, and FLINK_RUNNER_FLAGS have Beam start one of its own.
# FLINK_MASTER is the cluster's address.
#
# Needs JDK 11 or 17, Maven, and a PYTHON (default: python3) that has pip and shardwright[beam].
# FLINK_PORT and JOB_SERVER_PORT fix those ports.
set -euo pipefail
NAME=flink
# shellcheck source=scripts/servers.sh
source "$(dirname "$0")/servers.sh"

FLINK_VERSION=1.20.5
# The runner speaks Beam's portable protocol, so it need not match the Python SDK's version.
RUNNER_VERSION=${RUNNER_VERSION:-2.77.0}
export FLINK_HOME=$CACHE/flink-$FLINK_VERSION-beam-$RUNNER_VERSION
SLOTS=2
JOB_SERVER=org.apache.beam.runners.flink.FlinkJobServerDriver

fetch() {
    need java "Install JDK 11 or 17."
    [[ -d $FLINK_HOME ]] && return
    need mvn "Install Maven."
    local partial=$FLINK_HOME.partial.$$
    # Together, PyFlink's two packages hold a whole Flink distribution.
    "$PYTHON" -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
        --target "$partial" "apache-flink==$FLINK_VERSION" "apache-flink-libraries==$FLINK_VERSION"
    mvn --quiet --batch-mode --file "$ROOT/scripts/flink/pom.xml" dependency:copy-dependencies \
        -Dbeam.version="$RUNNER_VERSION" -DincludeScope=runtime \
        -DoutputDirectory="$partial/pyflink/lib"
    rm -rf "$partial"/pyflink/{opt,plugins/*,lib/flink-table-*}
    chmod +x "$partial"/pyflink/bin/*
    javac -proc:none -cp "$partial/pyflink/lib/*" -d "$partial/agent" \
        "$ROOT/scripts/flink/LoopbackOnly.java"
    echo "Premain-Class: LoopbackOnly" >"$partial/manifest"
    jar --create --file "$partial/pyflink/loopback-only.jar" --manifest "$partial/manifest" \
        -C "$partial/agent" .
    [[ -d $FLINK_HOME ]] || mv "$partial/pyflink" "$FLINK_HOME"
    rm -rf "$partial"
}

slots_are_free() {
    ask "http://$1/overview" | grep -q "\"slots-available\":$SLOTS"
}

start() {
    "$PYTHON" -c "import importlib.util as u; exit(not u.find_spec('apache_beam'))" ||
        fail "$PYTHON has no Beam. Activate the project's environment, or set PYTHON."
    local ports
    read -ra ports <<<"$(free_ports 3)"
    local rest=${FLINK_PORT:-${ports[0]}} job=${JOB_SERVER_PORT:-${ports[1]}}
    export FLINK_CONF_DIR=$STATE/conf FLINK_LOG_DIR=$STATE/log FLINK_PID_DIR=$STATE/tmp
    export TMPDIR=$STATE/tmp
    # Cloud libraries would otherwise ask a metadata server for credentials.
    export NO_GCE_CHECK=${NO_GCE_CHECK:-true}
    export AWS_EC2_METADATA_DISABLED=${AWS_EC2_METADATA_DISABLED:-true}
    mkdir "$FLINK_LOG_DIR" "$TMPDIR"
    cp -r "$FLINK_HOME/conf" "$FLINK_CONF_DIR"
    cd "$STATE"

    # Flink's own file lists what Java 17 must open for it. The jobs are too short to repay
    # Java's optimising compiler.
    local java
    java=$(grep -o -e '--add-exports.*' "$FLINK_HOME/conf/config.yaml")
    java+=" -Djava.net.preferIPv4Stack=true -XX:TieredStopAtLevel=1"
    # Flink splits Java's options at spaces, so the agent goes by a name that has none.
    cp "$FLINK_HOME/loopback-only.jar" .
    local agent=-javaagent:loopback-only.jar
    cat >"$FLINK_CONF_DIR/config.yaml" <<YAML
env.java.opts.all: $java
env.java.opts.taskmanager: $agent
# Beam keeps workers between stages only if its classes are the cluster's, not the job's.
classloader.resolve-order: parent-first
io.tmp.dirs: "$TMPDIR"
web.tmpdir: "$TMPDIR"
jobmanager.bind-host: 127.0.0.1
jobmanager.rpc.address: 127.0.0.1
jobmanager.rpc.port: ${ports[2]}
jobmanager.memory.process.size: 1200m
rest.address: 127.0.0.1
rest.bind-address: 127.0.0.1
rest.port: $rest
restart-strategy.type: fixed-delay
restart-strategy.fixed-delay.attempts: 3
restart-strategy.fixed-delay.delay: 8 s
taskmanager.bind-host: 127.0.0.1
taskmanager.host: 127.0.0.1
taskmanager.memory.process.size: 3g
taskmanager.numberOfTaskSlots: $SLOTS
YAML
    printf '#!/usr/bin/env bash\nexec %q %q "$@"\n' "$PYTHON" "$ROOT/scripts/flink/worker.py" >worker
    chmod +x worker

    launch jobmanager "$FLINK_HOME/bin/jobmanager.sh" start-foreground
    launch taskmanager "$FLINK_HOME/bin/taskmanager.sh" start-foreground
    # shellcheck disable=SC2086
    launch job_server java $java $agent -Djava.io.tmpdir="$TMPDIR" \
        -Dlog.file="$FLINK_LOG_DIR/job_server" \
        -Dlog4j.configurationFile="$FLINK_CONF_DIR/log4j-console.properties" \
        -cp "$FLINK_HOME/lib/*" "$JOB_SERVER" \
        --flink-master "127.0.0.1:$rest" --flink-conf-dir "$FLINK_CONF_DIR" \
        --artifacts-dir "$STATE/artifacts" --job-host 127.0.0.1 --job-port "$job" \
        --artifact-port 0 --expansion-port "$(free_ports 1)"
    wait_until slots_are_free "127.0.0.1:$rest"
    wait_until grep -q "JobService started" job_server.log

    # FlinkRunner would download this jar. It names the cluster's own, and keeps to loopback too.
    ln -s "$FLINK_HOME/lib" lib
    {
        echo "Main-Class: $JOB_SERVER"
        echo "Class-Path: "
        printf '  %s\n' lib/*.jar
    } >manifest
    jar --create --file job-server.jar --manifest manifest
    printf '#!/usr/bin/env bash\ncd %q\nexec java %s "$@"\n' "$STATE" "$java $agent" >java
    chmod +x java

    local flags="--parallelism=$SLOTS --environment_type=PROCESS"
    flags+=" --environment_option=process_command=$STATE/worker"
    # Workers are kept between stages, but not until a restart, which would be given a dead one.
    flags+=" --sdk_worker_parallelism=$SLOTS --environment_cache_millis=3000"
    local own="--flink_job_server_jar=$STATE/job-server.jar --job_server_java_launcher=$STATE/java"
    printf 'export %s=%q\n' FLINK_MASTER "127.0.0.1:$rest" \
        FLINK_FLAGS "--runner=PortableRunner --job_endpoint=127.0.0.1:$job $flags" \
        FLINK_RUNNER_FLAGS "--runner=FlinkRunner --flink_master=127.0.0.1:$rest $own $flags"
}

main "$@"
